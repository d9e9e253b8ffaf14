/* Finds the weights, and gives each constant the layout that this processor's kernels read. */

typedef struct {
    const uint8_t *file;
    uint8_t *repacked;
    int64_t file_bytes, repacked_bytes;
} weights;

static int check_weights_file(const weights *w, const char *path) {
    const int magic = 8, version = 8;
    if (w->file_bytes < (int64_t)sizeof WEIGHTS_HEADER || memcmp(w->file, WEIGHTS_HEADER, magic)) {
        return fail("%s is no file of pirlite's weights", path);
    }
    if (memcmp(w->file, WEIGHTS_HEADER, magic + version)) {
        return fail("%s has another version of the format than this library reads", path);
    }
    if (memcmp(w->file, WEIGHTS_HEADER, sizeof WEIGHTS_HEADER)) {
        return fail("%s was built with another library; build and copy the two together", path);
    }
    return w->file_bytes == WEIGHTS_BYTES ||
           fail("%s has %lld bytes, not %lld; copy it again", path, (long long)w->file_bytes,
                (long long)WEIGHTS_BYTES);
}

static int find_weights(weights *w, const char *path) {
    if (!*WEIGHTS_FILE) {
        w->file = embedded_weights;
        return !path || fail("this library holds its weights, so it cannot use %s", path);
    }
    char beside[MOST_PATH_BYTES + sizeof WEIGHTS_FILE];
    if (!path) {
        if (!find_this_library(beside, MOST_PATH_BYTES)) {
            return fail("cannot tell where this library lies; give the path of %s", WEIGHTS_FILE);
        }
        char *last_separator = strrchr(beside, '/');
        strcpy(last_separator ? last_separator + 1 : beside, WEIGHTS_FILE);
        path = beside;
    }
    return map_file(path, &w->file, &w->file_bytes) && check_weights_file(w, path);
}

static int64_t least(int64_t x, int64_t y) { return x < y ? x : y; }

/* The position of a column's first word. */
static int64_t column_at(panel_layout layout, int64_t matrix, int64_t column) {
    int64_t panel = matrix * layout.panels + column / layout.width;
    return panel * layout.depth * layout.width + column % layout.width;
}

static int64_t repacked_bytes(const constant *c) {
    return (4 * column_at(c->wanted, c->batch, 0) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Copies `count` columns that are neighbours in both layouts. */
static void copy_columns(const constant *c, uint8_t *to, const uint8_t *from, int64_t count) {
    for (int64_t step = 0; step < c->wanted.depth; step++, to += 4 * c->wanted.width) {
        if (!c->widens) {
            memcpy(to, from + 4 * step * c->stored.width, 4 * count);
            continue;
        }
        const int8_t *bytes = (const int8_t *)from + step / 2 * 4 * c->stored.width + step % 2 * 2;
        for (int64_t i = 0; i < 2 * count; i++) ((int16_t *)to)[i] = bytes[i / 2 * 4 + i % 2];
    }
}

/* The target holds zeros, which pad its last panel. */
static void repack(const constant *c, uint8_t *to, const uint8_t *from) {
    panel_layout stored = c->stored, wanted = c->wanted;
    int64_t columns = least((int64_t)stored.panels * stored.width,
                            (int64_t)wanted.panels * wanted.width);
    for (int64_t matrix = 0; matrix < c->batch; matrix++) {
        for (int64_t at = 0, count; at < columns; at += count) {
            count = least(stored.width - at % stored.width, wanted.width - at % wanted.width);
            copy_columns(c, to + 4 * column_at(wanted, matrix, at),
                         from + 4 * column_at(stored, matrix, at), count);
        }
    }
}

/* Puts the address of each constant into its register. */
static int open_weights(weights *w, const char *path, const constant *list, int64_t *registers) {
    if (!find_weights(w, path)) return 0;
    for (const constant *c = list; c->in_register; c++) {
        if (c->batch) w->repacked_bytes += repacked_bytes(c);
    }
    if (w->repacked_bytes && !(w->repacked = fresh_pages(w->repacked_bytes))) {
        return out_of_memory(w->repacked_bytes, "the weights");
    }
    uint8_t *next = w->repacked;
    for (const constant *c = list; c->in_register; c++) {
        registers[c->in_register] = (intptr_t)(c->batch ? next : w->file + c->offset);
        if (!c->batch) continue;
        repack(c, next, w->file + c->offset);
        next += repacked_bytes(c);
    }
    return 1;
}

static void close_weights(weights *w) {
    if (w->file_bytes > 0 && w->file) unmap_file(w->file, w->file_bytes);
    if (w->repacked) free_pages(w->repacked, w->repacked_bytes);
}
