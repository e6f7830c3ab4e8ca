#include "supervisor/charge.h"

#include <math.h>

#include "heaptrend/channel.h"

static int by_file(const void *one, const void *other)
{
    const struct memory_file *a = one, *b = other;
    return ORDER(a->device, b->device) ?: ORDER(a->inode, b->inode);
}

static void list_files(struct charge *charge, const struct mappings *mappings)
{
    charge->files.count = 0;
    charge->file_bytes = 0;
    FOR_EACH(mapping, mappings->all)
        if (mapping->is_memory_file && mapping->used_bytes &&
            !starts_with(mapping->path, "/memfd:" CHANNEL_PREFIX))
            PUSH(charge->files, (struct memory_file){mapping->device, mapping->inode,
                                                     (double)mapping->used_bytes});
    SORT(charge->files, by_file);
    uint32_t kept = 0;
    FOR_EACH(file, charge->files) {
        charge->file_bytes += file->bytes;
        if (kept && !by_file(&charge->files.items[kept - 1], file))
            charge->files.items[kept - 1].bytes += file->bytes;
        else
            charge->files.items[kept++] = *file;
    }
    charge->files.count = kept;
}

void charge_count(struct charge *charge, const struct mappings *mappings,
                  const struct status *status)
{
    double anonymous = (double)status->anonymous_bytes, lazy = 0, common = 0;
    FOR_EACH(mapping, mappings->all) {
        lazy += (double)mapping->lazy_bytes;
        common += charge->is_forked ? (double)mapping->common_bytes : 0;
    }
    /* It can only come to share less with its parent. Anything more is shared with its children. */
    if (charge->counted) {
        common = fmin(common, charge->inherited);
        double given_back = fmax(charge->anonymous - anonymous, 0);
        charge->copied += fmax(charge->inherited - common - given_back, 0);
    }
    charge->counted = true;
    charge->lazy_share = fmin(lazy / fmax(anonymous, 1), 1);
    charge->inherited = common;
    charge->anonymous = anonymous;
    charge->shared_then = (double)status->shared_bytes;
    list_files(charge, mappings);
}

static struct reading level_at(double bytes)
{
    return (struct reading){bytes, bytes, bytes};
}

void charge_fill(struct charge *charge, const struct status *status, struct gauge *gauge)
{
    if (status->has_memory)
        charge->shared_now = (double)status->shared_bytes;
    double resident = gauge->meters[METER_RESIDENT].last, lazy = resident * charge->lazy_share;
    double charged = fmax(resident - lazy - charge->inherited, 0);
    gauge->meters[METER_CHARGED] = level_at(charged);
    gauge->meters[METER_COPIED] = level_at(fmin(charge->copied, charged));
    gauge->meters[METER_LAZY] = level_at(lazy);
    gauge->meters[METER_SHARED] = level_at(0);
}

void file_charges_add(struct file_charges *files, const struct charge *charge, struct gauge *gauge)
{
    /* The files have their share of what has come or gone since. The rest is the segment's. */
    double factor = 1 + (charge->shared_now - charge->shared_then) /
                            fmax(fmax(charge->shared_then, charge->file_bytes), 1);
    FOR_EACH(file, charge->files) {
        uint64_t key[] = {file->device, file->inode};
        uint32_t number = intern_number(&files->keys, key, sizeof key);
        if (number == files->all.count)
            PUSH(files->all, (struct file_charge){gauge, 0});
        struct file_charge *known = &files->all.items[number];
        double more = fmax(round(file->bytes * factor) - known->bytes, 0);
        struct reading *meters = known->payer->meters;
        meters[METER_SHARED] = level_at(meters[METER_SHARED].last + more);
        meters[METER_CHARGED] = level_at(meters[METER_CHARGED].last + more);
        known->bytes += more;
    }
}

void file_charges_release(struct file_charges *files)
{
    intern_free(&files->keys);
    free(files->all.items);
}
