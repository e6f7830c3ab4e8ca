# make            builds build/bin/heaptrend and build/lib/libheaptrend.so
# make setup      installs what the other targets need
# make demo, quick, test, repeat, lint, bench, simulate, fuzz: see docs/development.md

VERSION := 0.4.0
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DHEAPTREND_VERSION='"$(VERSION)"'
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP

# Each folder sees only what it may use.
PRELOAD_INCLUDES := -Iinclude
ANALYZER_INCLUDES := -Ianalyzer -I$(BUILD)/gen
COMMAND_INCLUDES := -Iinclude -Ianalyzer -Isrc -I$(BUILD)/gen
LIBRARIES := -ldw -lelf -lzstd -lz -ljansson -lprotobuf-c -lncursesw -liberty -lZydis -lm

# Those of the flags $1 that the compiler takes, for this machine.
accepted = $(foreach flag,$1,$(shell $(CC) -Werror $(flag) -E -x c /dev/null >/dev/null 2>&1 && echo $(flag)))

# One library without the marker turns shadow stacks off in the whole process. The last flag counts.
# The compiler is asked late, because `make setup` may only just have installed it.
PRELOAD_MACHINE_FLAGS = $(call accepted,-fcf-protection=return -mbranch-protection=bti \
	-mbranch-protection=bti+gcs -mno-outline-atomics)
# The wrappers must compile to jumps whatever CFLAGS says, and no call may be made up or checked.
PRELOAD_FLAGS = -O2 -fPIC -fvisibility=hidden -fno-builtin-malloc -fno-builtin-calloc -fno-plt \
	-fno-stack-protector -fasynchronous-unwind-tables -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS \
	-fomit-frame-pointer -fno-lto -ftls-model=initial-exec $(PRELOAD_MACHINE_FLAGS)

PRELOAD := $(wildcard preload/*.c preload/*/*.c)
ANALYZER := $(wildcard analyzer/*/*.c)
COMMAND := $(wildcard src/*.c src/*/*.c src/*/*/*.c)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)

PRODUCT := $(BUILD)/bin/heaptrend $(BUILD)/lib/libheaptrend.so

.PHONY: all setup clean
all: $(PRODUCT)

# In `make -j setup test`, nothing may be compiled before the packages are there.
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

setup:
	@BUILD=$(BUILD) scripts/setup $(filter-out setup,$(MAKECMDGOALS))

# The rules for what a folder generates, embeds or installs are beside it.
include $(wildcard analyzer/*/*.mk src/*/*.mk src/*/*/*.mk packaging/*.mk)

$(BUILD)/obj/preload/%.o: preload/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(COMPILE) $(PRELOAD_INCLUDES) $(PRELOAD_FLAGS) -c $< -o $@

$(BUILD)/obj/analyzer/%.o: analyzer/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(COMPILE) $(ANALYZER_INCLUDES) -c $< -o $@

$(BUILD)/obj/src/%.o: src/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(COMPILE) $(COMMAND_INCLUDES) -c $< -o $@

# Its assembly defines symbols, which link-time optimisation would part from their users.
$(BUILD)/obj/src/supervisor/attach/machine.o: COMPILE += -fno-lto

# The system's start files may lack the marker, and would bring imports of their own.
$(BUILD)/lib/libheaptrend.so: $(call objects,$(PRELOAD))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -nostartfiles -Wl,-z,now,-z,defs,-z,nodelete,-Bsymbolic-functions $^ -o $@

$(BUILD)/bin/heaptrend: $(call objects,$(COMMAND) $(ANALYZER))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

clean:
	rm -rf $(BUILD)

include tests/tests.mk

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
