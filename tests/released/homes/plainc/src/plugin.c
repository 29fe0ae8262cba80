/* A whole Merlin target in plain C. Its device multiplies int8 matrices into int32, and it refuses the rest.
 *
 * compile turns the command buffer into a tape of products. run plays the tape and prints each result.
 * parse and gate are left to the host. */
#define _POSIX_C_SOURCE 200809L

#include "json.h"
#include "merlin_plugin.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* One entry of the tape. The m x k and then the k x n operand follow it. */
typedef struct {
    uint32_t result, m, k, n;
} Product;

/* ---- Errors and replies ---- */

static MerlinError out_of_memory = {sizeof(MerlinError), MERLIN_FAILED, "the plainc plugin is out of memory"};

static MerlinError *fail(uint32_t code, const char *format, ...) {
    enum { ROOM = 512 };
    MerlinError *error = malloc(sizeof *error + ROOM);
    if (!error) return &out_of_memory;
    char *message = (char *)(error + 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, ROOM, format, arguments);
    va_end(arguments);
    *error = (MerlinError){sizeof *error, code, message};
    return error;
}

static void error_free(MerlinError *error) {
    if (error != &out_of_memory) free(error);
}

static MerlinBytes bytes_of(const char *text) { return (MerlinBytes){(const uint8_t *)text, strlen(text)}; }

static MerlinError *reply(const MerlinCall *call, const char *json, const MerlinBytes *blob) {
    MerlinMessage message = {sizeof message, bytes_of(json), blob, blob ? 1 : 0};
    call->reply(call, &message);
    return NULL;
}

static Json request(const MerlinCall *call) {
    const char *text = (const char *)call->request->json.data;
    return (Json){text, text + call->request->json.size};
}

/* ---- describe ---- */

static MerlinError *describe(const MerlinCall *call) {
    return reply(call, "{\"artifact\": \"tape\", \"simulators\": [\"builtin\"]}", NULL);
}

/* ---- compile ---- */

static Json operand(Json command, const char *role) { return json_get(json_get(command, "operands"), role); }

static Json declaration(Json buffer, Json name) { return json_find(json_get(buffer, "tensors"), json_text(name)); }

static uint32_t extent(Json tensor, size_t axis) { return json_count(json_at(json_get(tensor, "shape"), axis)); }

static bool is_matrix(Json tensor, const char *dtype) {
    return json_is(json_get(tensor, "dtype"), dtype) && !json_present(json_at(json_get(tensor, "shape"), 2));
}

/* The command that writes a tensor. */
static Json writer(Json buffer, Json name) {
    JSON_EACH(command, json_get(buffer, "commands")) if (json_same(operand(command, "dst"), name)) return command;
    return (Json){0};
}

/* Why the device cannot run a command, or null if it can. */
static const char *objection(Json buffer, Json command) {
    Json attributes = json_get(command, "attributes");
    if (!json_is(json_get(command, "opcode"), "CONTRACT")) return "is not a matmul";
    if (!is_matrix(declaration(buffer, operand(command, "lhs")), "i8") ||
        !is_matrix(declaration(buffer, operand(command, "rhs")), "i8"))
        return "has operands that are not i8 matrices";
    if (json_present(json_get(attributes, "epilogue"))) return "has an epilogue";
    if (json_present(json_get(attributes, "lhs_zero_point")) || json_present(json_get(attributes, "rhs_zero_points")))
        return "has zero points";
    return is_matrix(declaration(buffer, operand(command, "dst")), "i32") ? NULL : "has a result that is not i32";
}

static MerlinError *refuse(Json name, const char *why) {
    return fail(MERLIN_REFUSED, "%.*s %s, and plainc only multiplies i8 matrices into i32; try another target",
                json_length(name), name.start, why);
}

/* The values of an operand. A constant's travel with the program. The other tensors that no command writes
 * are the inputs, which each sample lists in the order of their declarations. */
static MerlinBytes values(const MerlinCall *call, Json program, Json sample, Json name) {
    Json buffer = json_get(program, "buffer"), blob = {0};
    size_t input = 0;
    JSON_EACH(key, json_get(buffer, "tensors")) {
        Json tensor = json_next(&key_rest);
        bool is_constant = json_is(json_get(tensor, "role"), "constant");
        if (json_same(key, name)) {
            blob = is_constant ? json_at(json_get(program, "blobs"), json_count(json_get(tensor, "data_payload")))
                               : json_get(json_at(sample, input), "blob");
            break;
        }
        input += !is_constant && !json_present(writer(buffer, key));
    }
    return call->request->blobs[json_count(blob)];
}

static void write_tape(const MerlinCall *call, Json program, FILE *tape) {
    Json buffer = json_get(program, "buffer");
    JSON_EACH(sample, json_get(request(call), "samples")) {
        uint32_t result = 0;
        JSON_EACH(name, json_get(buffer, "outputs")) {
            Json command = writer(buffer, name), lhs = operand(command, "lhs"), rhs = operand(command, "rhs");
            Json left = declaration(buffer, lhs), right = declaration(buffer, rhs);
            Product product = {result++, extent(left, 0), extent(left, 1), extent(right, 1)};
            MerlinBytes a = values(call, program, sample, lhs), b = values(call, program, sample, rhs);
            fwrite(&product, sizeof product, 1, tape);
            fwrite(a.data, 1, a.size, tape);
            fwrite(b.data, 1, b.size, tape);
        }
    }
}

/* Results are renamed y0, y1 and so on, since the user's names may hold spaces. */
static void write_artifact(Json buffer, FILE *json) {
    size_t count = 0;
    fputs("{\"contents\": 0, \"layers\": [", json);
    JSON_EACH(command, json_get(buffer, "commands")) {
        fprintf(json, "%s{\"command\": %zu, \"placement\": \"accelerator\"}", count ? ", " : "", count);
        count++;
    }
    fputs("], \"console_names\": [", json);
    count = 0;
    JSON_EACH(name, json_get(buffer, "outputs")) {
        fprintf(json, "%s\"y%zu\"", count ? ", " : "", count);
        count++;
    }
    fputs("]}", json);
}

static bool finish(FILE *stream) {
    bool is_whole = stream && !ferror(stream);
    return stream && fclose(stream) == 0 && is_whole;
}

static MerlinError *compile(const MerlinCall *call) {
    Json program = json_get(request(call), "program"), buffer = json_get(program, "buffer");
    JSON_EACH(command, json_get(buffer, "commands")) {
        const char *why = objection(buffer, command);
        Json layer = json_get(json_get(command, "attributes"), "layer");
        if (why) return refuse(json_present(layer) ? layer : operand(command, "dst"), why);
    }
    JSON_EACH(name, json_get(buffer, "outputs")) {
        if (!json_present(writer(buffer, name))) return refuse(name, "is a result that no matmul computes");
    }

    char *tape = NULL, *json = NULL;
    size_t tape_size = 0, json_size = 0;
    FILE *tape_stream = open_memstream(&tape, &tape_size), *json_stream = open_memstream(&json, &json_size);
    if (tape_stream) write_tape(call, program, tape_stream);
    if (json_stream) write_artifact(buffer, json_stream);
    bool has_tape = finish(tape_stream), has_json = finish(json_stream);
    MerlinBytes contents = {(const uint8_t *)tape, tape_size};
    MerlinError *error = has_tape && has_json ? reply(call, json, &contents) : &out_of_memory;
    free(tape);
    free(json);
    return error;
}

/* ---- run ---- */

static void print(const MerlinHost *host, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    host->console(host->context, bytes_of(text));
}

/* False if the host asked to stop. */
static bool multiply(const MerlinHost *host, Product p, const int8_t *a, const int8_t *b) {
    print(host, "OUT y%" PRIu32 " %" PRIu32 " %" PRIu32, p.result, p.m, p.n);
    for (size_t row = 0; row < p.m; row++) {
        if (host->cancelled(host->context)) return false;
        for (size_t column = 0; column < p.n; column++) {
            uint32_t sum = 0; /* Sums wrap, which C allows only unsigned. */
            for (size_t i = 0; i < p.k; i++) sum += (uint32_t)(a[row * p.k + i] * b[i * p.n + column]);
            print(host, " %" PRId32, (int32_t)sum);
        }
    }
    print(host, "\n");
    return true;
}

static MerlinError *run(const MerlinCall *call) {
    Json contents = json_get(json_get(request(call), "artifact"), "contents");
    MerlinBytes tape = call->request->blobs[json_count(contents)];
    /* The user may bring any file, so the tape is checked as it is read. */
    for (size_t at = 0; at < tape.size;) {
        Product p;
        if (tape.size - at < sizeof p) return fail(MERLIN_FAILED, "this is not a whole plainc tape");
        memcpy(&p, tape.data + at, sizeof p);
        at += sizeof p;
        uint64_t left = (uint64_t)p.m * p.k, right = (uint64_t)p.k * p.n;
        if (left > tape.size - at || right > tape.size - at - left)
            return fail(MERLIN_FAILED, "this is not a whole plainc tape");
        const int8_t *operands = (const int8_t *)tape.data + at;
        if (!multiply(call->host, p, operands, operands + left)) return fail(MERLIN_CANCELLED, "the run was stopped");
        at += left + right;
    }
    print(call->host, "DONE\n");
    return reply(call, "{\"exit_status\": 0, \"oracle\": {\"kind\": \"builtin\", \"derived_from_rtl\": false}}", NULL);
}

/* ---- The table ---- */

const MerlinApi *merlin_plugin_query(uint32_t host_major, uint32_t host_minor) {
    static const MerlinApi api = {
        .struct_size = sizeof api,
        .major = MERLIN_ABI_MAJOR,
        .minor = MERLIN_ABI_MINOR,
        .error_free = error_free,
        .describe = describe,
        .compile = compile,
        .run = run,
    };
    /* With one table to offer, the version is for the host to judge. */
    (void)host_major, (void)host_minor;
    return &api;
}
