/* The interface between Merlin and a target plugin. It stands alone, in C99 or C++; link nothing.
 * SPDX-License-Identifier: Apache-2.0
 *
 * A plugin is a shared library that exports merlin_plugin_query. docs/plugin-abi.md gives each stage's JSON.
 *
 * Versions   A new major version breaks plugins. A new minor version only appends fields to structs or keys
 *            to JSON objects. Set each struct_size to sizeof the struct, read a field that is newer than
 *            1.0 only if struct_size covers it, and ignore keys that you do not know.
 * Ownership  Every pointer is borrowed until the function that received it returns. The exceptions are a
 *            MerlinError, which the host hands back to MerlinApi.error_free, and a blob under a MerlinLoan.
 * Threads    Stages keep no state and may be called from several threads at once. A stage may use the
 *            MerlinHost from any thread until it returns.
 * Errors     A stage fails by returning an error. No exception, panic or longjmp may leave it.
 */
#ifndef MERLIN_PLUGIN_H
#define MERLIN_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MERLIN_ABI_MAJOR 1
#define MERLIN_ABI_MINOR 3

/* Borrowed bytes, with no alignment and no final NUL. data may be null if size is 0. */
typedef struct MerlinBytes {
    const uint8_t *data;
    size_t size;
} MerlinBytes;

/* A JSON text in UTF-8, in which tensors and files are indices into blobs. */
typedef struct MerlinMessage {
    size_t struct_size;
    MerlinBytes json;
    const MerlinBytes *blobs; /* May be null if blob_count is 0. */
    size_t blob_count;
} MerlinMessage;

/* Keeps a blob valid and unchanged until its borrower calls release(token), once, from any thread. */
typedef struct MerlinLoan {
    void *token;
    void (*release)(void *token); /* Null if the bytes live as long as their library. */
} MerlinLoan;

/* Values of MerlinError.code. The host takes an unknown code for MERLIN_FAILED. */
enum {
    MERLIN_FAILED = 1,    /* A tool is missing, the program faulted, or the like. */
    MERLIN_REFUSED = 2,   /* The target cannot do this correctly. */
    MERLIN_CANCELLED = 3, /* The host asked the stage to stop. */
    MERLIN_DEFECT = 4     /* The plugin found a bug in itself. */
};

/* Why a stage failed. The plugin owns the struct and its text. */
typedef struct MerlinError {
    size_t struct_size;
    uint32_t code;
    const char *message; /* UTF-8, ending in a NUL. For the user: the place, the cause and the next step. */
} MerlinError;

/* Levels for MerlinHost.log. */
enum { MERLIN_LOG_ERROR = 1, MERLIN_LOG_WARNING, MERLIN_LOG_INFO, MERLIN_LOG_DEBUG, MERLIN_LOG_TRACE };

/* What the host does for a running stage. Each function takes context first; none is null. */
typedef struct MerlinHost {
    size_t struct_size;
    const void *context;
    void (*log)(const void *context, uint32_t level, MerlinBytes text);
    /* total is 0 when it is unknown. */
    void (*progress)(const void *context, uint64_t done, uint64_t total, MerlinBytes activity);
    /* Long stages poll this, and return MERLIN_CANCELLED soon after it turns true. */
    bool (*cancelled)(const void *context);
    /* Takes what the running program prints, in pieces of any size. */
    void (*console)(const void *context, MerlinBytes text);
} MerlinHost;

/* What every stage receives. No pointer in it is null. */
typedef struct MerlinCall {
    size_t struct_size;
    const MerlinHost *host;
    MerlinBytes target; /* JSON: the home's name, folder, contract and facts, and the user's options. */
    const MerlinMessage *request;
    /* Takes this very call. Copies the reply, so it may live on the stack. Not for concurrent use. */
    void (*reply)(const struct MerlinCall *call, const MerlinMessage *reply);
    void *reply_context; /* The host's own; leave it alone. */
    /* Since 1.3. */
    /* Keeps a blob of the request beyond the stage. */
    MerlinLoan (*borrow)(const struct MerlinCall *call, size_t blob);
    /* In place of reply. It copies no blob, and takes a loan for each. */
    void (*reply_lending)(const struct MerlinCall *call, const MerlinMessage *reply, const MerlinLoan *loans);
} MerlinCall;

/* Calls call->reply once and returns null, or returns an error. */
typedef MerlinError *(*MerlinStage)(const MerlinCall *call);

/* A plugin's table. Any stage may be null: the host then uses its own parse and gate, and refuses the others. */
typedef struct MerlinApi {
    size_t struct_size;
    uint32_t major; /* MERLIN_ABI_MAJOR. The host refuses a table of another major version. */
    uint32_t minor; /* MERLIN_ABI_MINOR */
    /* Receives each error once, after the host has copied it. May be null if every error is static. */
    void (*error_free)(MerlinError *error);
    MerlinStage describe; /* What the plugin offers and wants. */
    MerlinStage import;   /* A source of a kind that describe claimed, to a command buffer. */
    MerlinStage emit;     /* A lowered program, to a file for people or other tools. */
    MerlinStage compile;  /* A lowered program and its inputs, to an artifact that means nothing to the host. */
    MerlinStage run;      /* An artifact, to console text and an exit status. */
    MerlinStage parse;    /* Console text, to results. */
    MerlinStage gate;     /* Results that the host found right, to a stricter verdict. */
    /* Since 1.2. */
    MerlinStage claim;     /* A source, to what the plugin makes of it without a command buffer. */
    MerlinStage translate; /* A claimed source, to an artifact or to a file for people or other tools. */
    MerlinStage reference; /* A whole program, to the console text and exit status that a run must equal. */
    /* Since 1.3. */
    MerlinStage rewrite; /* A program, to what one of the plugin's own passes makes of it. */
} MerlinApi;

/* Given the host's version, returns a table that lives as long as the library, or null to decline.
 * The host never unloads a library. */
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const MerlinApi *merlin_plugin_query(uint32_t host_major, uint32_t host_minor);

#ifdef __cplusplus
}
#endif

#endif
