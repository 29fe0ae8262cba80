/* Finds values in the host's JSON, in place. The host sends only valid JSON, so nothing here checks it.
 * A value that is absent is an empty span, and so is anything looked up inside it. */
#ifndef JSON_H
#define JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *start, *end;
} Json;

static bool json_present(Json value) { return value.start != value.end; }

static int json_length(Json value) { return (int)(value.end - value.start); }

/* The host spells a string one way wherever it occurs, so escapes need no decoding. */
static bool json_same(Json a, Json b) {
    return json_present(a) && json_length(a) == json_length(b) && !memcmp(a.start, b.start, json_length(a));
}

/* A string without its quotes. */
static Json json_text(Json string) { return json_present(string) ? (Json){string.start + 1, string.end - 1} : string; }

static bool json_is(Json string, const char *text) {
    return json_same(json_text(string), (Json){text, text + strlen(text)});
}

static size_t json_count(Json number) {
    size_t count = 0;
    for (const char *at = number.start; at != number.end; at++) count = count * 10 + (size_t)(*at - '0');
    return count;
}

/* What an array or an object holds, to be taken by json_next. An object's keys and values alternate. */
static Json json_items(Json container) { return json_text(container); }

static Json json_next(Json *items) {
    static const char separators[] = ",: \t\r\n";
    const char *at = items->start;
    while (at != items->end && strchr(separators, *at)) at++;
    const char *start = at;
    for (int depth = 0; at != items->end && (depth || !strchr(separators, *at)); at++) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (*at == '"')
            for (at++; *at != '"'; at++) at += *at == '\\';
    }
    items->start = at;
    return (Json){start, at};
}

#define JSON_EACH(item, container) \
    for (Json item##_rest = json_items(container), item; json_present(item = json_next(&item##_rest));)

static Json json_at(Json array, size_t index) {
    JSON_EACH(item, array) if (index-- == 0) return item;
    return (Json){0};
}

/* The value under a key that is given without its quotes. */
static Json json_find(Json object, Json key) {
    JSON_EACH(name, object) {
        Json value = json_next(&name_rest);
        if (json_length(name) == json_length(key) + 2 && !memcmp(name.start + 1, key.start, json_length(key)))
            return value;
    }
    return (Json){0};
}

static Json json_get(Json object, const char *key) { return json_find(object, (Json){key, key + strlen(key)}); }

#endif
