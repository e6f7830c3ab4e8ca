/* In each, `borrow` takes many pieces and gives them back, so it is the one that finds the pool
 * empty. */
#include <deque>
#include <memory_resource>
#include <string>
#include <vector>

#include "pace.h"

struct piece {
    piece *next;
    char text[200];
};

static piece *free_pieces, *kept_pieces;

static NOINLINE void refill(void)
{
    enum { PIECES = 64 };
    piece *chunk = (piece *)filled(malloc(PIECES * sizeof(piece)), PIECES * sizeof(piece));
    for (int i = 0; i < PIECES; i++) {
        chunk[i].next = free_pieces;
        free_pieces = &chunk[i];
    }
}

static NOINLINE void move_pieces(piece **from, piece **to, int count)
{
    while (count--) {
        if (!*from)
            refill();
        piece *taken = *from;
        *from = taken->next;
        taken->next = *to;
        *to = taken;
    }
}

static NOINLINE void borrow(void)
{
    piece *own = nullptr;
    move_pieces(&free_pieces, &own, 30);
    move_pieces(&own, &free_pieces, 30);
}

static void free_list(double seconds)
{
    PACED(step, seconds) {
        borrow();
        move_pieces(&free_pieces, &kept_pieces, 5);
    }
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

MODES(MODE(free_list), MODE(standard), MODE(oversized))
