const crypto = require('crypto');
const http = require('http');
const zlib = require('zlib');

const cache = new Map();
http.createServer((request, response) => {
  if (!cache.has(request.url)) {
    const rows = Array.from({ length: 100 }, (_, id) => ({ id, key: crypto.randomUUID() }));
    cache.set(request.url, zlib.gzipSync(JSON.stringify(rows)));
    if (cache.size > 200) cache.delete(cache.keys().next().value);
  }
  response.end(cache.get(request.url));
}).listen(process.argv[2]);
