#include "views/page/assets.h"

#define FILE_TEXT(name) ".incbin \"src/views/page/" name "\"\n"
#define ASSET(symbol, files)                                                                       \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" files ".byte "              \
            "0\n.popsection")

ASSET(asset_page, FILE_TEXT("page.html"));
ASSET(asset_style, FILE_TEXT("page.css"));
ASSET(asset_graph, FILE_TEXT("graph.svg"));

/* They share one scope, and only the last one acts when it is loaded. */
ASSET(asset_script, FILE_TEXT("base.js") FILE_TEXT("address.js") FILE_TEXT("chart.js")
                        FILE_TEXT("timeline.js") FILE_TEXT("findings.js") FILE_TEXT("stacks.js")
                            FILE_TEXT("flame.js") FILE_TEXT("sites.js") FILE_TEXT("main.js"));
