import java.io.BufferedReader;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;

/** An HTTP server that keeps nothing. usage: Server SOCKET */
public final class Server {
    private static void answer(SocketChannel connection) {
        try (connection) {
            var in = new BufferedReader(Channels.newReader(connection, StandardCharsets.UTF_8));
            String request = in.readLine();
            String rows = IntStream.range(0, Math.floorMod(request.hashCode(), 200))
                    .mapToObj(row -> row + " " + request)
                    .collect(Collectors.joining("\n"));
            var out = Channels.newOutputStream(connection);
            out.write("HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n".getBytes(StandardCharsets.UTF_8));
            try (var packed = new GZIPOutputStream(out)) {
                packed.write(rows.getBytes(StandardCharsets.UTF_8));
            }
        } catch (IOException failure) {
            failure.printStackTrace();
        }
    }

    public static void main(String[] words) throws IOException {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        var listening = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of(words[0]));
        while (true) {
            SocketChannel connection = listening.accept();
            pool.execute(() -> answer(connection));
        }
    }
}
