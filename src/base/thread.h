/* Starts the library's threads. Use it in place of pthread_create(), and join as usual. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* It has a small stack and takes no signals, and begins on another CPU than the caller's. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
