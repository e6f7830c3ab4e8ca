/* The names that GHC gives to code: [package_]Module_name_info, each part Z-encoded. */
#pragma once

/* "package:Module.name", or NULL if the symbol is not of that form. The caller frees it. */
char *haskell_demangle(const char *symbol);
