import java.util.ArrayList;
import java.util.zip.Inflater;

/** Keeps 200 Inflaters a second, each with zlib's state in the C heap. usage: Packer SECONDS */
public class Packer {
    static final ArrayList<Inflater> kept = new ArrayList<>();

    static void openStream() {
        kept.add(new Inflater());
    }

    public static void main(String[] args) throws InterruptedException {
        long start = System.nanoTime();
        for (double age = 0; age < Integer.parseInt(args[0]); age = (System.nanoTime() - start) / 1e9) {
            while (kept.size() < age * 200)
                openStream();
            Thread.sleep(10);
        }
    }
}
