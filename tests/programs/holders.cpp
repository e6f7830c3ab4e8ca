/* Keeps and loses blocks in the ways that C++ programs do. */
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "holders.h"

static long serial;

namespace shop
{
struct Peer {
    std::string name = std::string(300, 's');
    std::vector<int> topics = std::vector<int>(40);
};

struct Message {
    std::string body = std::string(400, 's');
};

struct Channel {
    long id = 0;
    std::list<Message> pending;
    std::deque<Message> history;
};

struct Handler {
    virtual ~Handler() = default;
    char state[200] = {};
};
struct Reader : Handler {
};
struct Writer : Handler {
    std::vector<std::unique_ptr<Message>> unsent;
};

struct Folder {
    std::string name = std::string(300, 's');
    std::vector<std::unique_ptr<Folder>> children;
};

struct Broker {
    long served = 0;
    std::unordered_map<long, std::unique_ptr<Peer>> peers;
    std::map<std::string, Peer> by_name;
    std::queue<Message> outbox;
    std::map<int, Channel> channels;
    std::unordered_map<int, std::shared_ptr<Channel>> shared;
    std::optional<std::set<std::string>> tags;
};

Broker broker;
} // namespace shop

using namespace shop;

struct App {
    std::forward_list<Message> log;
    std::unique_ptr<Handler> handler;
};

struct Job {
    std::string payload = std::string(900, 's');
    std::shared_ptr<Job> other;
};

struct Timer;
struct Session {
    std::string buffer = std::string(900, 's');
    std::shared_ptr<Timer> timer;
};
struct Timer {
    std::shared_ptr<Session> session;
};

static std::vector<std::function<size_t()>> listeners;
static std::vector<std::unique_ptr<Handler>> readers;
static std::vector<std::unique_ptr<Handler>> handlers;
static std::unique_ptr<App> app;
static std::unique_ptr<Folder> top_folder;
static std::map<int, std::vector<std::string>> groups;
static thread_local std::vector<Message> drafts;

#define FILLER extern "C" NOINLINE void

FILLER fill_hashed()
{
    for (int i = 0; i < COUNT; i++)
        broker.peers.emplace(serial++, std::make_unique<Peer>());
}

FILLER fill_reserved()
{
    if (broker.peers.empty())
        broker.peers.reserve(1 << 20);
    fill_hashed();
}

FILLER fill_sorted()
{
    for (int i = 0; i < COUNT; i++)
        broker.by_name["top-secret, and too long to be inline " + std::to_string(serial++)];
}

FILLER fill_queue()
{
    for (int i = 0; i < COUNT; i++)
        broker.outbox.emplace();
}

FILLER fill_nested()
{
    for (int i = 0; i < COUNT; i++)
        broker.channels[i % 5].pending.emplace_back();
}

FILLER fill_shared()
{
    for (int i = 0; i < COUNT; i++)
        broker.shared[i % 5]->history.emplace_back();
}

FILLER fill_optional()
{
    for (int i = 0; i < COUNT; i++)
        broker.tags->insert(std::string(400, 's') + std::to_string(serial++));
}

FILLER fill_closures()
{
    for (int i = 0; i < COUNT; i++)
        listeners.emplace_back([filter = std::string(700, 's')] { return filter.size(); });
}

FILLER fill_readers()
{
    for (int i = 0; i < COUNT; i++)
        readers.emplace_back(new Reader);
}

FILLER fill_mixed()
{
    for (int i = 0; i < COUNT; i++)
        handlers.emplace_back(random() % 2 ? static_cast<Handler *>(new Reader) : new Writer);
}

FILLER fill_log()
{
    for (int i = 0; i < COUNT; i++)
        app->log.emplace_front();
}

FILLER fill_derived()
{
    for (int i = 0; i < COUNT; i++)
        static_cast<Writer &>(*app->handler).unsent.push_back(std::make_unique<Message>());
}

FILLER fill_tree()
{
    Folder *folder = top_folder.get();
    for (int i = 0; i < COUNT; i++) {
        folder->children.push_back(std::make_unique<Folder>());
        folder = i % 30 ? folder : folder->children.back().get();
    }
}

FILLER fill_groups()
{
    for (int i = 0; i < COUNT; i++)
        groups[i % 20].emplace_back(400, 's');
}

FILLER fill_thread()
{
    for (int i = 0; i < COUNT; i++)
        drafts.emplace_back();
}

FILLER fill_local(Broker &owner)
{
    for (int i = 0; i < COUNT; i++)
        owner.peers.emplace(serial++, std::make_unique<Peer>());
}

FILLER lose_jobs()
{
    for (int i = 0; i < COUNT; i++) {
        auto job = std::make_shared<Job>();
        job->other = std::make_shared<Job>();
        job->other->other = job;
    }
}

FILLER lose_sessions()
{
    for (int i = 0; i < COUNT; i++) {
        auto session = std::make_shared<Session>();
        session->timer = std::make_shared<Timer>();
        session->timer->session = session;
    }
}

int main(int argc, char **argv)
{
    arguments = argv + (argc > 0);
    Broker local;
    app = std::make_unique<App>();
    app->handler = std::make_unique<Writer>();
    top_folder = std::make_unique<Folder>();
    broker.tags.emplace();
    for (int i = 0; i < 5; i++) {
        broker.channels[i];
        broker.shared[i].reset(new Channel);
        if (i % 2)
            broker.shared[i] = std::make_shared<Channel>();
    }
    for (int round = 0; round < ROUNDS; round++) {
        CALL(fill_hashed);
        CALL(fill_reserved);
        CALL(fill_sorted);
        CALL(fill_queue);
        CALL(fill_nested);
        CALL(fill_shared);
        CALL(fill_optional);
        CALL(fill_closures);
        CALL(fill_readers);
        CALL(fill_mixed);
        CALL(fill_log);
        CALL(fill_derived);
        CALL(fill_tree);
        CALL(fill_groups);
        CALL(fill_thread);
        CALL(fill_local, local);
        CALL(lose_jobs);
        CALL(lose_sessions);
        end_round(round);
    }
}
