#include "scan/descriptors.h"

#include <dirent.h>

static char *read_info(pid_t pid, int descriptor)
{
    AUTO_FREE char *name = xasprintf("fdinfo/%d", descriptor);
    return procfs_read(pid, name);
}

static bool is_mapped(const struct mappings *mappings, uint64_t inode)
{
    FOR_EACH(mapping, mappings->all)
        if (mapping->inode && mapping->inode == inode)
            return true;
    return false;
}

struct descriptors descriptors_survey(pid_t pid, const struct mappings *mappings)
{
    struct descriptors found = {pid};
    AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *name = xasprintf("fd/%s", entry->d_name);
        AUTO_FREE char *link = entry->d_name[0] == '.' ? NULL : procfs_link(pid, name);
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (link && equals(link, "anon_inode:[eventpoll]"))
            PUSH(found.epolls, descriptor);
        AUTO_FREE char *info = link && link[0] == '/' ? read_info(pid, descriptor) : NULL;
        if (info && (contains(info, " FLOCK ") || contains(info, " OFDLCK ")))
            found.locks_a_mapped_file |= is_mapped(mappings, procfs_field(info, "ino:"));
    }
    if (folder)
        closedir(folder);
    return found;
}

void descriptors_read_words(const struct descriptors *descriptors, struct scanned_process *scanned)
{
    scanned->kernel_words.count = 0;
    FOR_EACH(epoll, descriptors->epolls) {
        AUTO_FREE char *info = read_info(descriptors->pid, *epoll);
        for (char *at = info; at && (at = strstr(at, " data:"));)
            PUSH(scanned->kernel_words, strtoull(at + strlen(" data:"), &at, 16));
    }
}
