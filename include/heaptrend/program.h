/*
 * Whether the tracker can be loaded into a program. The command asks before it starts one, and the
 * tracker before an exec, where the code may run after vfork: nothing here allocates.
 */
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum program_type {
    PROGRAM_ORDINARY, /* or not readable */
    PROGRAM_STATIC,
    PROGRAM_SETUID,
    /* The loaders of these two complain, or give up, if they are handed the tracker. */
    PROGRAM_32_BIT,
    PROGRAM_OTHER_LIBC,
};

static inline bool program_rejects_tracker(enum program_type type)
{
    return type == PROGRAM_32_BIT || type == PROGRAM_OTHER_LIBC;
}

static inline const char *program_search_path(void)
{
    return getenv("PATH") ?: "/bin:/usr/bin";
}

/* The room that program_locate needs. A caller may be on a stack of a few kilobytes. */
static inline size_t program_path_room(const char *name, const char *search_path)
{
    size_t longest = 0;
    for (const char *folder = search_path; *folder; folder += *folder != '\0') {
        size_t length = strcspn(folder, ":");
        longest = length > longest ? length : longest;
        folder += length;
    }
    return longest + strlen(name) + 2 < PATH_MAX ? longest + strlen(name) + 2 : PATH_MAX;
}

/* Finds the file that execvp would run. */
static inline const char *program_locate(const char *name, const char *search_path, char *found,
                                         size_t room)
{
    size_t name_size = strlen(name) + 1;
    for (const char *folder = search_path; !strchr(name, '/'); folder++) {
        size_t length = strcspn(folder, ":");
        if (length + 1 + name_size <= room) {
            memcpy(found, folder, length);
            found[length] = '/';
            memcpy(found + length + (length > 0), name, name_size);
            if (access(found, X_OK) == 0)
                return found;
        }
        folder += length;
        if (!*folder)
            break;
    }
    return name;
}

static inline enum program_type program_type_of_elf(int file, const Elf64_Ehdr *header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64)
        return PROGRAM_32_BIT;
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr part;
        char loader[256] = "";
        if (pread(file, &part, sizeof part, (off_t)(header->e_phoff + i * sizeof part)) !=
            sizeof part)
            return PROGRAM_ORDINARY;
        if (part.p_type == PT_INTERP &&
            pread(file, loader, sizeof loader - 1, (off_t)part.p_offset) > 0)
            return strstr(loader, "ld-uClibc") ? PROGRAM_OTHER_LIBC : PROGRAM_ORDINARY;
    }
    return PROGRAM_STATIC;
}

/* A script has its interpreter's type. */
static inline enum program_type program_type_of(const char *path)
{
    union {
        Elf64_Ehdr header;
        char text[256];
    } start = {.text = ""};
    enum program_type type = PROGRAM_ORDINARY;
    struct stat status;
    for (int hops = 0; hops < 4; hops++) {
        /* Opening a device or a FIFO could have effects of its own. */
        if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
            break;
        int file = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t size = file < 0 ? -1 : pread(file, start.text, sizeof start.text - 1, 0);
        if (size >= (ssize_t)sizeof start.header && !memcmp(start.text, ELFMAG, SELFMAG))
            type = program_type_of_elf(file, &start.header);
        if (file >= 0)
            close(file);
        if (size < 3 || memcmp(start.text, "#!", 2) != 0) {
            bool changes_identity = ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
                                    ((status.st_mode & S_ISGID) && status.st_gid != getgid());
            return changes_identity && type == PROGRAM_ORDINARY ? PROGRAM_SETUID : type;
        }
        start.text[size] = '\0';
        char *interpreter = start.text + 2 + strspn(start.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return type;
}
