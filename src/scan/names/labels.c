#include "scan/names/labels.h"

#include <ctype.h>

#include "symbols/demangle.h"

/* How far a character takes a name into, or out of, a template's arguments. */
static int nesting_of(const char *text, const char *at)
{
    return (*at == '<') - (*at == '>' && (at == text || at[-1] != '-'));
}

void label_add(struct label *label, const char *text)
{
    static const char unnamed[] = "(anonymous namespace)::";
    size_t length = strlen(label->text);
    /* Rust's <Type as Trait>::method, and C++'s operator<, have no arguments to leave out. */
    bool is_plain = text[0] == '<' || contains(text, "operator<") || contains(text, "operator>");
    int depth = 0;
    for (const char *at = text; *at; at++) {
        if (starts_with(at, unnamed) || starts_with(at, "[abi:cxx11]")) {
            at += strlen(*at == '(' ? unnamed : "[abi:cxx11]") - 1;
            continue;
        }
        int change = is_plain ? 0 : nesting_of(text, at);
        depth += change;
        if (depth > 0 || change)
            continue;
        if (length == sizeof label->text - 1) {
            /* No character is cut in two. */
            while (length && (label->text[length - 1] & 0x80))
                length--;
            break;
        }
        label->text[length++] = iscntrl((unsigned char)*at) ? '?' : *at;
    }
    label->text[length] = '\0';
}

struct label label_from(const char *text)
{
    struct label label = {0};
    label_add(&label, text ?: "");
    return label;
}

const char *label_keep(struct profile *profile, const char *name)
{
    AUTO_FREE char *plain = name ? demangle(name) : NULL;
    if (!plain)
        return NULL;
    /* Rust's thread_local! hides its variable inside a constant with the declared name. */
    if (ends_with(plain, "VAL") && strstr(plain, "::{"))
        *strstr(plain, "::{") = '\0';
    /* GCC numbers the static variables of functions. */
    char *dot = strrchr(plain, '.');
    if (dot && dot > plain && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
    return profile_text(profile, label_from(plain).text);
}

/* The first name in a list of them, without its namespaces. */
static char *first_unqualified(const char *text)
{
    const char *start = text, *at = text;
    for (int depth = 0; *at && (depth || !strchr(",>*", *at)); at++) {
        depth += nesting_of(text, at) + (*at == '(') - (*at == ')');
        if (!depth && starts_with(at, "::"))
            start = at + 2;
    }
    return xstrndup(start, start < at ? (size_t)(at - start) : 0);
}

struct class_name label_class(struct profile *profile, const char *symbol)
{
    if (!matches_any(starts_with, symbol,
                     (const char *[]){"vtable for ", "typeinfo name for ", NULL}))
        return (struct class_name){0};
    const char *name = strstr(symbol, " for ") + strlen(" for ");
    bool is_control =
        strchr(name, '<') &&
        matches_any(starts_with, name,
                    (const char *[]){"std::_Sp_counted_", "std::__1::__shared_ptr_", NULL});
    AUTO_FREE char *type = first_unqualified(is_control ? strchr(name, '<') + 1 : name);
    return (struct class_name){profile_text(profile, label_from(type).text),
                               is_control ? NULL : profile_text(profile, type)};
}

bool label_is_map(const char *label)
{
    return label[0] != '_' && (ends_with(label, "map") || ends_with(label, "Map"));
}

bool label_is_buffer(const char *label)
{
    return label[0] != '_' &&
           matches_any(ends_with, label, (const char *[]){"vector", "Vec", "Vector", NULL});
}

bool label_is_container(const char *label)
{
    static const char *const endings[] = {
        "set",   "Set",   "list",  "List",       "deque",
        "Deque", "queue", "stack", "BinaryHeap", "circular_buffer",
        NULL};
    return label_is_map(label) || label_is_buffer(label) ||
           (label[0] != '_' && matches_any(ends_with, label, endings));
}

bool label_is_smart_pointer(const char *label)
{
    return ends_with(label, "_ptr") ||
           matches_any(equals, label, (const char *[]){"Arc", "Rc", "Weak", NULL});
}

bool label_is_wrapper(const char *label)
{
    static const char *const names[] = {"optional", "atomic",  "array",   "reference_wrapper",
                                        "ArcInner", "RcInner", "RcBox",   "Mutex",
                                        "RwLock",   "Cell",    "RefCell", "Option",
                                        "NonNull",  "Pin",     NULL};
    return label_is_smart_pointer(label) || matches_any(equals, label, names);
}

static const char *container_of(const char *function)
{
    /* Maps and sets share their code. */
    static const struct {
        const char *prefix, *container;
    } signs[] = {{"std::vector<", "std::vector"},
                 {"std::_Vector_base<", "std::vector"},
                 {"std::deque<", "std::deque"},
                 {"std::_Deque_base<", "std::deque"},
                 {"std::__cxx11::list<", "std::list"},
                 {"std::_Rb_tree<", "a map or set"},
                 {"std::_Hashtable<", "a hash table"},
                 {"std::__detail::_Hashtable_alloc<", "a hash table"},
                 {"std::__detail::_Map_base<", "a hash table"},
                 {"hashbrown::", "a hash table"}};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (starts_with(function, signs[i].prefix))
            return signs[i].container;
    return NULL;
}

struct site_label label_site(const struct profile *profile, struct role_cache *roles,
                             const struct track *site)
{
    struct site_label label = {0};
    for (uint32_t i = 0; site && i < site->depth; i++) {
        const struct frame *frame = &profile->frames.items[site->frames[i]];
        for (uint32_t j = 0; j < frame->symbol_count; j++) {
            const struct symbol *symbol = &profile->symbols.items[frame->first_symbol + j];
            if (!symbol->function)
                return label;
            label.container = label.container ?: container_of(symbol->function);
            const struct module *module = &profile->modules.items[frame->module];
            if (!((frame->roles | roles_by_names(roles, module, *symbol)) & ROLE_PLUMBING))
                return (struct site_label){symbol->function, label.container};
        }
        if (!frame->symbol_count)
            break;
    }
    return label;
}
