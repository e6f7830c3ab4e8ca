/* Programs in which only the holders tell how many causes there are. */
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pace.h"

struct Session {
    std::vector<char> token;
    std::map<int, std::string> attributes;
};

static std::map<long, std::unique_ptr<Session>> sessions;
static std::list<std::string> audit, errors;

static NOINLINE void log_in(long id)
{
    sessions[id] = std::make_unique<Session>();
    sessions[id]->token.resize(300);
}

static NOINLINE void annotate(long id)
{
    sessions[id]->attributes[0].assign(700, 'a');
}

static NOINLINE std::string format_line()
{
    return std::string(500, 'x');
}

static NOINLINE void log_access()
{
    audit.push_back(format_line());
}

static NOINLINE void log_error()
{
    errors.push_back(format_line());
}

/* The sessions' own maps grow with them, from another function and out of step. */
static void nested(double seconds)
{
    PACED(step, seconds) {
        log_in(step);
        if (step % 7 < 5)
            annotate(step);
    }
}

static NOINLINE void serve(long id)
{
    log_in(id);
    errors.emplace_back(500, 'x');
}

static void in_step(double seconds)
{
    PACED(step, seconds)
        serve(step);
}

static void one_helper(double seconds)
{
    PACED(step, seconds) {
        log_access();
        log_error();
    }
}

MODES(MODE(nested), MODE(in_step), MODE(one_helper))
