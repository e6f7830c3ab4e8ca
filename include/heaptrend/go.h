/* What both sides know of Go. */
#pragma once

/* Every module that uses cgo exports this function. */
#define GO_CGO_SYMBOL "crosscall2"
