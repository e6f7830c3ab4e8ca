/* Pools, which a borrower that gives all its pieces back finds empty, and what only looks like one.
 */
#include <deque>
#include <list>
#include <map>
#include <memory_resource>
#include <string>
#include <vector>

#include "pace.h"

struct piece {
    piece *next;
};

static piece *free_pieces, *kept_pieces;
static size_t piece_bytes = 208;

static NOINLINE void refill(void)
{
    enum { CHUNK_BYTES = 13312 };
    char *chunk = (char *)filled(malloc(CHUNK_BYTES), CHUNK_BYTES);
    for (size_t at = 0; at + piece_bytes <= CHUNK_BYTES; at += piece_bytes)
        free_pieces = new (chunk + at) piece{free_pieces};
}

static NOINLINE void move_pieces(piece **from, piece **to, size_t count)
{
    while (count--) {
        if (!*from)
            refill();
        piece *taken = *from;
        require(taken, "a piece");
        *from = taken->next;
        taken->next = *to;
        *to = taken;
    }
}

static NOINLINE void borrow(void)
{
    piece *own = nullptr;
    move_pieces(&free_pieces, &own, 6000 / piece_bytes);
    move_pieces(&own, &free_pieces, 6000 / piece_bytes);
}

static void free_list(double seconds)
{
    PACED(step, seconds) {
        borrow();
        move_pieces(&free_pieces, &kept_pieces, 1040 / piece_bytes);
    }
}

static void small_pieces(double seconds)
{
    piece_bytes = 16;
    free_list(seconds);
}

static std::pmr::synchronized_pool_resource resource({64, 0});

static NOINLINE void borrow_strings(void)
{
    std::pmr::vector<std::pmr::string> own(30, std::pmr::string(200, 'b'), &resource);
    KEEP(own.data());
}

static void standard(double seconds)
{
    static std::deque<void *> kept;
    PACED(step, seconds) {
        borrow_strings();
        for (int i = 0; i < 4; i++)
            kept.push_back(resource.allocate(201, 1));
    }
}

static NOINLINE void keep_whole(std::deque<void *> *kept)
{
    kept->push_back(filled(resource.allocate(20000), 20000));
}

/* These are too large for the pool, which passes each on, so they are their caller's. */
static void oversized(double seconds)
{
    static std::deque<void *> kept;
    PACED(step, seconds)
        if (step % 10 == 0)
            keep_whole(&kept);
}

/* A short string, an empty list and an empty map each point into themselves. */
struct cell {
    std::string text = "short";
    std::list<int> edits;
    std::map<int, int> styles;
};

static NOINLINE std::vector<cell> new_row(void)
{
    return std::vector<cell>(20);
}

static NOINLINE void keep_row(std::deque<std::vector<cell>> *kept)
{
    kept->push_back(new_row());
}

static NOINLINE void drop_row(void)
{
    KEEP(new_row().data());
}

static void rows(double seconds)
{
    static std::deque<std::vector<cell>> kept;
    PACED(step, seconds) {
        drop_row();
        keep_row(&kept);
    }
}

MODES(MODE(free_list), MODE(small_pieces), MODE(standard), MODE(oversized), MODE(rows))
