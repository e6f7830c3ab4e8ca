/*
 * The server of the manual's guide. It forgets to remove guests that have left, and each message
 * and its receipt keep each other alive. It also has a cache that is bounded, and large peaks.
 *
 * usage: chat SECONDS [fixed]
 */
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "pace.h"

struct Guest {
    char profile[400];
};

struct Receipt;

struct Message {
    virtual ~Message() = default;
    std::shared_ptr<Receipt> receipt;
    char text[600];
};

struct Receipt {
    virtual ~Receipt() = default;
    std::shared_ptr<Message> message;
};

struct Lobby {
    std::unordered_map<long, std::unique_ptr<Guest>> guests;
    std::deque<std::string> history;
} lobby;

static bool fixed;

static NOINLINE void join(long id)
{
    lobby.guests[id] = std::make_unique<Guest>();
}

static NOINLINE void leave(long id)
{
    if (fixed)
        lobby.guests.erase(id);
}

static NOINLINE void post()
{
    auto message = std::make_shared<Message>();
    message->receipt = std::make_shared<Receipt>();
    if (!fixed)
        message->receipt->message = message;
}

static NOINLINE void remember()
{
    lobby.history.emplace_back(20000, 'h');
    if (lobby.history.size() > 100)
        lobby.history.pop_front();
}

static NOINLINE void export_archive(std::vector<std::string> &pages, long step)
{
    if (step % 300 < 80)
        pages.emplace_back(500000, 'a');
    else
        pages.clear();
}

int main(int argc, char **argv)
{
    std::vector<std::string> pages;
    fixed = argc > 2;
    PACED(step, argc > 1 ? strtod(argv[1], nullptr) : 30) {
        for (long id = 3 * step; id < 3 * step + 3; id++) {
            join(id);
            leave(id - 10);
        }
        post();
        remember();
        export_archive(pages, step);
    }
    return 0;
}
