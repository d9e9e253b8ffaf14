/* The registers and the working memory of one call at a time. See runtime/arena.py. */

/* This is at the start of each chunk of the arena. */
typedef struct chunk {
    struct chunk *older;
    int64_t bytes;
} chunk;

typedef struct frame {
    struct frame *next_idle;
    chunk *chunk;
    int64_t *blocks, block_rows;
    int64_t registers[]; /* and then the room for a launch's arguments */
} frame;

static void free_chunks(chunk *c) {
    for (chunk *older; c; c = older) {
        older = c->older;
        free_pages(c, c->bytes);
    }
}

static void free_frame(frame *f) {
    free_chunks(f->chunk);
    free(f->blocks);
    free(f);
}

static int reserve_blocks(frame *f, int64_t rows) {
    if (rows <= f->block_rows) return 1;
    int64_t *blocks = realloc(f->blocks, 8 * BLOCK_WORDS * rows);
    if (!blocks) return out_of_memory(8 * BLOCK_WORDS * rows, "a call");
    f->blocks = blocks, f->block_rows = rows, f->registers[REGISTER_BLOCKS] = (intptr_t)blocks;
    return 1;
}

static frame *new_frame(const executable *e, const int64_t *registers) {
    int64_t count = e->registers.count, bytes = sizeof(frame) + 8 * (count + e->most_arguments);
    frame *f = calloc(1, bytes);
    if (!f) return out_of_memory(bytes, "a call"), NULL;
    int64_t *r = memcpy(f->registers, registers, 8 * count);
    r[REGISTER_STATUS_ADDRESS] = (intptr_t)(r + REGISTER_STATUS);
    r[REGISTER_ARGUMENTS] = (intptr_t)(r + count);
    r[REGISTER_ARENA_START] = ALIGNMENT, r[REGISTER_ARENA_END] = ALIGNMENT - 1; /* it is empty */
    if (reserve_blocks(f, e->most_blocks + 2)) return f;
    free_frame(f);
    return NULL;
}

/* Buffers never move, so a call that runs out gets a further chunk. Later calls use the last. */
static int grow_arena(frame *f, const executable *e) {
    int64_t *r = f->registers, wanted = r[REGISTER_WANTED_BYTES], chunks = 1;
    for (chunk *each = f->chunk; each; each = each->older) chunks++;
    if (!reserve_blocks(f, e->most_blocks + 2 + chunks)) return 0;

    int64_t spare = least(SPARE_FACTOR * least(wanted, MOST_SPARE), MOST_SPARE);
    if (f->chunk && spare < 2 * f->chunk->bytes) spare = 2 * f->chunk->bytes;
    int64_t bytes = wanted + 2 * ALIGNMENT + spare;
    chunk *added = fresh_pages(bytes);
    if (!added) added = fresh_pages(bytes -= spare);
    if (!added) return out_of_memory(wanted, "a tensor");
    *added = (chunk){f->chunk, bytes};
    f->chunk = added;

    /* The table's last entry is made to reach the new chunk, and a new one follows that. */
    int64_t *last = f->blocks + BLOCK_WORDS * (r[REGISTER_BLOCK_COUNT]++ - 1);
    int64_t *after = last + BLOCK_WORDS;
    last[BLOCK_END] = r[REGISTER_ARENA_START] = (intptr_t)added + ALIGNMENT;
    after[BLOCK_START] = r[REGISTER_ARENA_END] = (intptr_t)added + bytes - 1;
    after[BLOCK_END] = 0, after[BLOCK_OWNERS] = COUNTLESS;
    return 1;
}

static void settle_arena(frame *f) {
    if (!f->chunk) return;
    free_chunks(f->chunk->older);
    f->chunk->older = NULL;
}
