/* refuse_advice FIRST SECOND COMMAND...: madvise fails for those two numbers, as under gVisor. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pace.h"

int main(int argc, char **argv)
{
    require(argc > 3, "usage");
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strtoul(argv[1], NULL, 10), 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, strtoul(argv[2], NULL, 10), 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
            "seccomp");
    execvp(argv[3], argv + 3);
    require(false, argv[3]);
}
