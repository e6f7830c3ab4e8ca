/*
 * holdings CASE [MEGABYTES]: heaps whose fates are known. Under tests/scan/scanner.c it lists
 * blocks as samples and waits. Alone it exits, for LeakSanitizer. A site is a function named
 * site_*.
 */
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <malloc.h>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#include "roll.h"

#define SITE extern "C" __attribute__((noinline))
#define NOTED(block) noted(block, __func__ + strlen("site_"))

static roll *shared;
static bool scanned;
static std::atomic<uint32_t> slots_used;
static size_t megabytes;

static uint32_t site_number(const char *name)
{
    static std::mutex lock;
    std::lock_guard<std::mutex> guard(lock);
    uint32_t number = 0;
    while (shared->sites[number].name[0] && strcmp(shared->sites[number].name, name) != 0)
        number++;
    snprintf(shared->sites[number].name, sizeof shared->sites->name, "%s", name);
    return number;
}

static void fill_slot(uint32_t slot, void *block, uint32_t site)
{
    shared->slots[slot].size = malloc_usable_size(block);
    shared->slots[slot].site = site;
    shared->slots[slot].address = (uint64_t)block;
}

template <class T> static T *noted(T *block, const char *site)
{
    fill_slot(slots_used++, block, site_number(site));
    return block;
}

template <class T> static void held_by(const char *site, const T &holder)
{
    auto &entry = shared->sites[site_number(site)];
    entry.holder_start = (uint64_t)&holder;
    entry.holder_end = (uint64_t)(&holder + 1);
}

static void *mapping(size_t bytes, int flags)
{
    return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

[[noreturn]] static void rest()
{
    for (;;)
        pause();
}

[[noreturn]] static void ready()
{
    shared->ready = 1;
    if (!scanned)
        exit(0);
    rest();
}

/* In a thread that lives on, with its stack, its TLS and its caches. */
static void in_thread(const std::function<void(std::function<void()>)> &work)
{
    static std::atomic<int> done;
    int before = done;
    std::thread([work] {
        work([] {
            done++;
            rest();
        });
    }).detach();
    while (done == before)
        usleep(100);
}

enum { COUNT = 300 };

struct Node {
    Node *next, *previous;
    void *load;
    long key;
};

SITE void *site_plain()
{
    return NOTED(calloc(1, 100));
}
SITE void *site_kept()
{
    return NOTED(calloc(1, 100));
}
SITE void *site_child()
{
    return NOTED(calloc(1, 200));
}
SITE Node *site_parent()
{
    return NOTED(new Node());
}
SITE Node *site_node()
{
    return NOTED(new Node());
}
SITE Node *site_kept_node()
{
    return NOTED(new Node());
}
SITE void *site_sized(size_t size)
{
    return NOTED(calloc(1, size));
}
SITE void *site_kept_sized(size_t size)
{
    return NOTED(calloc(1, size));
}
SITE void *site_aligned(size_t alignment, size_t size)
{
    return NOTED(memset(aligned_alloc(alignment, size), 0, size));
}
SITE void *site_kept_aligned(size_t alignment, size_t size)
{
    return NOTED(memset(aligned_alloc(alignment, size), 0, size));
}
SITE void *site_on_stack()
{
    return NOTED(calloc(1, 72));
}
SITE void *site_in_tls()
{
    return NOTED(calloc(1, 72));
}
SITE void *site_regrown(size_t size)
{
    return NOTED(memset(realloc(calloc(1, 24), size), 0, size));
}

static void *volatile kept[COUNT];
static Node *volatile kept_list;

static Node *list_of(Node *(*make)(), int count, bool both_ways)
{
    Node *head = nullptr;
    while (count--) {
        Node *node = make();
        node->next = head;
        if (head && both_ways)
            head->previous = node;
        head = node;
    }
    return head;
}

static void plain()
{
    held_by("kept", kept);
    for (auto &slot : kept) {
        site_plain();
        slot = site_kept();
    }
}

static void children()
{
    for (int i = 0; i < COUNT; i++)
        site_parent()->load = site_child();
}

static void lists(bool both_ways)
{
    held_by("kept_node", kept_list);
    for (int i = 0; i < COUNT; i++)
        list_of(site_node, 5, both_ways);
    kept_list = list_of(site_kept_node, 20000, both_ways);
}

struct Peer {
    std::shared_ptr<Peer> other;
    void *load;
    long filler[3];
};

/* The count lies just ahead of the object, in one block. */
SITE void site_peer(std::shared_ptr<Peer> *peer)
{
    *peer = std::make_shared<Peer>();
    NOTED((char *)peer->get() - 16);
}

static void cycles(size_t length)
{
    for (int i = 0; i < COUNT; i++) {
        std::shared_ptr<Peer> peers[3];
        for (size_t j = 0; j < length; j++)
            site_peer(&peers[j]);
        for (size_t j = 0; j < length; j++)
            peers[j]->other = peers[(j + 1) % length];
        peers[0]->load = site_child();
    }
}

/* All that points to these is in blocks that have been freed, of every kind of bin and cache. */
static void freed_holders()
{
    for (size_t size : {40, 100, 500, 3000, 40000, 400000}) {
        void **holders[40];
        for (auto &holder : holders)
            (holder = (void **)calloc(1, size))[3] = site_child();
        for (auto holder : holders)
            free(holder);
    }
}

static void sizes()
{
    held_by("kept_sized", kept);
    int used = 0;
    for (size_t size = 1; size < 80 << 20; size += size / 4 + 1) {
        site_sized(size);
        kept[used++] = site_kept_sized(size);
    }
}

static void alignments()
{
    int used = 0;
    for (size_t alignment = 32; alignment <= 1 << 20; alignment *= 2) {
        for (size_t times : {1, 3, 5}) {
            site_aligned(alignment, alignment * times);
            kept[used++] = site_kept_aligned(alignment, alignment * times);
        }
    }
}

static void regrown()
{
    for (int i = 0; i < COUNT; i++)
        site_regrown(100 + 97 * i);
}

static void interior()
{
    for (int i = 0; i < COUNT; i++) {
        kept[i] = (char *)site_kept() + i % 100;
        site_plain();
    }
}

static thread_local void *volatile local[20];

static void threads()
{
    for (int i = 0; i < 6; i++) {
        in_thread([](const std::function<void()> &wait) {
            void *volatile own[20];
            for (int j = 0; j < 20; j++) {
                own[j] = site_on_stack();
                local[j] = site_in_tls();
                site_plain();
            }
            freed_holders();
            wait();
            (void)own[0];
        });
    }
}

static void ended_threads()
{
    for (int i = 0; i < 6; i++)
        std::thread([i] {
            for (int j = 0; j < 50; j++) {
                kept[50 * i + j] = site_kept();
                site_plain();
            }
        }).join();
}

static std::map<int, void *> tree;
static std::unordered_map<int, void *> table;
static std::list<void *> chain;
static std::deque<void *> queue;
static std::vector<std::vector<void *>> rows;

static void containers()
{
    held_by("tree", tree);
    held_by("table", table);
    held_by("chain", chain);
    held_by("queue", queue);
    held_by("rows", rows);
    for (int i = 0; i < 5000; i++) {
        tree[i * 7919 % 5003] = noted(malloc(80), "tree");
        table[i] = noted(malloc(80), "table");
        chain.push_back(noted(malloc(80), "chain"));
        queue.push_back(noted(malloc(80), "queue"));
        if (i % 8 == 0)
            rows.emplace_back();
        rows.back().push_back(noted(malloc(80), "rows"));
    }
    for (int i = 0; i < COUNT; i++)
        site_child();
}

/* Blocks of two sizes in turn, so that no run of links shortens the chain. */
static void deep()
{
    held_by("deep", kept);
    for (int i = 0; i < 50000; i++) {
        void **block = (void **)noted(calloc(1, i % 2 ? 24 : 56), "deep");
        *block = kept[0];
        kept[0] = block;
    }
}

/* Ways of holding that LeakSanitizer does not see. */
static void hidden()
{
    auto fill = [](void *memory, const char *site) {
        for (int i = 0; i < COUNT; i++)
            ((void **)memory)[i] = noted(calloc(1, 48), site);
        return memory;
    };
    fill(mapping(4096, MAP_PRIVATE), "anonymous");
    fill(mapping(4096, MAP_SHARED), "shared");
    mprotect(fill(mapping(4096, MAP_PRIVATE), "read_only"), 4096, PROT_READ);
    /* One page, far into a reservation. */
    constexpr size_t RESERVED = size_t{64} << 30;
    char *reserved = (char *)mapping(RESERVED, MAP_PRIVATE | MAP_NORESERVE);
    fill(reserved + RESERVED / 2 + 4096, "inaccessible");
    mprotect(reserved, RESERVED, PROT_NONE);
    /* It begins as a chunk of glibc's with a mapping of its own does. */
    auto *lookalike = (uint64_t *)mapping(8192, MAP_PRIVATE);
    lookalike[1] = 8192 | 2;
    fill(lookalike + 2, "lookalike");
    for (auto &slot : kept)
        slot = (void *)((uint64_t)noted(calloc(1, 48), "tagged") | 0xfffb800000000005);
    auto *watched = (void **)calloc(COUNT, 8);
    shared->kernel_word = (uint64_t)fill(watched, "kernel");
}

/* A thread's blocks, each of which is a sample for as long as it lives. */
struct Item {
    uint32_t slot;
    Item(uint32_t its_slot, uint32_t site) : slot(its_slot)
    {
        fill_slot(slot, this, site);
    }
    ~Item()
    {
        shared->slots[slot].address = 0;
    }
};

enum { MOVING = 26000 };

static void move_about(const char *name, void (*work)(const std::function<Item *()> &make))
{
    uint32_t first = slots_used.fetch_add(2 * MOVING), site = site_number(name);
    static std::atomic<int> filled;
    int before = filled;
    std::thread([=] {
        uint64_t made = 0;
        work([&] {
            filled += ++made == MOVING;
            return new (operator new(16 + made % 7 * 24)) Item(first + made % (2 * MOVING), site);
        });
    }).detach();
    while (filled == before)
        usleep(100);
}

static void drop(Item *item)
{
    item->~Item();
    operator delete(item);
}

static void moving()
{
    move_about("queue", [](const std::function<Item *()> &make) {
        for (std::deque<Item *> items;;) {
            items.push_back(make());
            if (items.size() > MOVING) {
                drop(items.front());
                items.pop_front();
            }
        }
    });
    move_about("table", [](const std::function<Item *()> &make) {
        std::unordered_map<long, Item *> items;
        for (long key = 0;; key++) {
            items[key] = make();
            if (key >= MOVING)
                drop(items.extract(key - MOVING).mapped());
            if (key > MOVING && key % 500 == 0)
                items.rehash(MOVING * (1 + key / 500 % 3));
        }
    });
    move_about("vector", [](const std::function<Item *()> &make) {
        std::vector<Item *> items(MOVING);
        std::generate(items.begin(), items.end(), make);
        for (;;) {
            items.reserve(3 * MOVING);
            items.shrink_to_fit();
        }
    });
    move_about("array", [](const std::function<Item *()> &make) {
        auto **items = (Item **)malloc(MOVING * sizeof(Item *));
        std::generate_n(items, MOVING, make);
        for (size_t turn = 0;; turn++)
            items = (Item **)realloc(items, MOVING * sizeof(Item *) << turn % 8);
    });
}

/* It is nearly always inside the allocator, taking new memory. */
static void growing()
{
    kept_list = list_of(site_kept_node, COUNT, false);
    std::thread([] {
        for (int i = 0; i < 50000; i++) {
            auto *node = (Node *)malloc(4200);
            node->next = kept_list;
            kept_list = node;
            if (i % 500 == 499)
                usleep(100);
        }
    }).detach();
}

/* Its head is always newer than any listing of the blocks. */
static void pushing()
{
    held_by("kept_node", kept);
    auto *owner = (Node *volatile *)(kept[0] = calloc(1, 200));
    *owner = list_of(site_kept_node, COUNT, false);
    list_of(site_node, COUNT, false);
    std::thread([owner] {
        for (int i = 0; i < 2000000; i++) {
            *owner = new Node{*owner, nullptr, nullptr, 0};
            if (i % 16 == 0)
                usleep(20);
        }
    }).detach();
}

/* Large heaps, with a sample in every so many blocks. */
static void *bulk(size_t size)
{
    static size_t made;
    void *block = memset(malloc(size), 0, size);
    return made++ % 4099 ? block : noted(block, "bulk");
}

static void large_buffers()
{
    for (size_t i = 0; i < megabytes * 256; i++)
        chain.push_back(memset(bulk(4096), 'x', 4096));
}

static void large_tree()
{
    for (size_t i = 0; i < (megabytes << 20) / 48; i++)
        tree.emplace_hint(tree.end(), i, i % 4099 ? nullptr : noted(malloc(8), "bulk"));
}

static void large_table()
{
    std::mt19937 random;
    for (size_t i = 0; i < (megabytes << 20) / 104; i++)
        table[(int)random()] = bulk(56);
}

static void large_shuffled(size_t size)
{
    size_t count = (megabytes << 20) / size;
    auto **nodes = (void **)mapping(count * 8, MAP_PRIVATE);
    std::generate_n(nodes, count, [=] { return bulk(size - 8); });
    std::shuffle(nodes, nodes + count, std::mt19937());
    for (size_t i = 1; i < count; i++)
        *(void **)nodes[i - 1] = nodes[i];
    kept[0] = nodes[0];
    munmap(nodes, count * 8);
}

static const struct {
    const char *name;
    void (*build)();
} cases[] = {
    {"plain", plain},
    {"children", children},
    {"lists", [] { lists(false); }},
    {"double_lists", [] { lists(true); }},
    {"self_owners", [] { cycles(1); }},
    {"pairs", [] { cycles(2); }},
    {"rings", [] { cycles(3); }},
    {"freed_holders", freed_holders},
    {"sizes", sizes},
    {"alignments", alignments},
    {"regrown", regrown},
    {"interior", interior},
    {"threads", threads},
    {"ended_threads", ended_threads},
    {"containers", containers},
    {"deep", deep},
    {"hidden", hidden},
    {"moving", moving},
    {"growing", growing},
    {"pushing", pushing},
    {"mixed", [] { plain(), cycles(2), threads(), children(); }},
    {"large_buffers", large_buffers},
    {"large_tree", large_tree},
    {"large_table", large_table},
    {"large_shuffled", [] { large_shuffled(64); }},
};

int main(int argc, char **argv)
{
    void *memory =
        mmap(nullptr, sizeof(roll), PROT_READ | PROT_WRITE, MAP_SHARED, ROLL_DESCRIPTOR, 0);
    scanned = memory != MAP_FAILED;
    shared = (roll *)(scanned ? memory : mapping(sizeof(roll), MAP_SHARED));
    megabytes = argc > 2 ? strtoul(argv[2], nullptr, 10) : 0;
    for (const auto &known : cases) {
        if (argc > 1 && strcmp(argv[1], known.name) == 0) {
            known.build();
            ready();
        }
    }
    return 2;
}
