/* Objects that own each other, and so are lost on a cycle whose classes have names. */
#include <memory>

#include "pace.h"

struct Request;

struct Session {
    std::shared_ptr<Request> request;
    char buffer[LEAK_BYTES]{};
};

struct Request {
    std::shared_ptr<Session> session;
};

static NOINLINE void serve()
{
    auto session = std::make_shared<Session>();
    session->request = std::make_shared<Request>();
    session->request->session = session;
}

static void pairs(double seconds)
{
    PACED(step, seconds)
        serve();
}

MODES(MODE(pairs))
