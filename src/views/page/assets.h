/* The files beside this one, built into the command. Each ends in a NUL. */
#pragma once

extern const char asset_page[], asset_style[], asset_script[], asset_graph[];
