/*
 * Serves /metrics and /debug/pprof/heap. Each connection has its own thread, and shares nothing
 * with the supervisor's loop but the text of the metrics, so no client can delay a tick.
 */
#pragma once

#include "base/base.h"

/* Whether it is [HOST:]PORT, with an IPv6 host in brackets. */
bool http_check(const char *address, struct error *error) MUST_CHECK;

/* For an address that has been checked. Returns a listening socket, or -1. */
int http_bind(const char *address, struct error *error);

/* "http://127.0.0.1:9477". The caller frees it. */
char *http_url(int socket);

struct http;

/* Takes over the socket. `channel` names the supervisor's, at which to ask for the recording. */
struct http *http_start(int socket, const char *channel, const char *metrics, struct error *error);

/* Copies the text. */
void http_publish(struct http *http, const char *metrics);

/* The supervisor's listener must be closed by now, or a request may wait for its answer. */
void http_stop(struct http *http);
