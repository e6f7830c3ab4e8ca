// usage: keeper.js buffers|objects|capped SECONDS
/* global Buffer, setInterval, clearInterval */
const [mode, seconds] = process.argv.slice(2);
const kept = new Map();
let made = 0;

function keepBuffer() {
    kept.set(made, Buffer.allocUnsafeSlow(4000).fill(1));
}

function keepObject() {
    kept.set(`user ${made}`, { rows: new Array(10000).fill(made) });
    if (mode === 'capped' && kept.size > 500)
        kept.delete(kept.keys().next().value);
}

const start = Date.now();
const timer = setInterval(() => {
    for (; made < (Date.now() - start) / 5; made++)
        (mode === 'buffers' ? keepBuffer : keepObject)();
    if (Date.now() - start > 1000 * seconds)
        clearInterval(timer);
}, 10);
