TEST_INCLUDES := $(COMMAND_INCLUDES) -Ipreload -Itests/sim
# The tracker's logic, without its wrappers, and the command without its main.
LOGIC := preload/sampler.c preload/live.c preload/stacks.c preload/regions.c \
	$(ANALYZER) $(filter-out src/main.c,$(COMMAND))
WORLD := tests/sim/world.c tests/sim/scenarios.c

$(BUILD)/obj/tests/%.o: tests/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(COMPILE) $(TEST_INCLUDES) -c $< -o $@

$(BUILD)/sim/%: $(call objects,tests/sim/%.c tests/sim/baselines.c $(WORLD) $(LOGIC))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/bench/%: tests/bench/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -fno-builtin -pthread $< -l:libstdc++.so.6 -o $@

$(BUILD)/bench/pairs-linked: tests/bench/pairs.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -fno-builtin -pthread $< -l:libjemalloc_pic.a -lstdc++ -lm -o $@

PROGRAM_FLAGS := -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror) -O2 -g -fno-builtin -pthread -Iinclude
PROGRAMS := $(addprefix $(BUILD)/programs/,daemon shapes ledger memory processes insides entries running \
	embedding own_allocator hardships families losses depths refuse_advice shapes-static libfirst.so libsecond.so \
	libunwinding.so libpatient.so keepers scanned pools calls heaps cycles)
$(PROGRAMS): tests/programs/pace.h include/heaptrend/heaptrend.h | $(BUILD)/programs

$(BUILD)/programs: | $(AFTER_SETUP)
	@mkdir -p $@

$(BUILD)/programs/%: tests/programs/%.c
	$(CC) $(PROGRAM_FLAGS) $< -lm -o $@

# Without symbols, it cannot be tracked.
$(BUILD)/programs/%-static: tests/programs/%.c
	$(CC) $(PROGRAM_FLAGS) -static -s $< -o $@

$(BUILD)/programs/%: tests/programs/%.cpp
	$(CXX) $(PROGRAM_FLAGS) -std=c++17 -fsized-deallocation $< -o $@

$(BUILD)/programs/libunwinding.so: tests/programs/unwinding.cpp
	$(CXX) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@

$(BUILD)/programs/libpatient.so: tests/programs/patient.c
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@

$(BUILD)/programs/libfirst.so $(BUILD)/programs/libsecond.so: $(BUILD)/programs/lib%.so: tests/programs/plugin.c
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -DNAME=$*_plugin -DFRAME=$(if $(filter first,$*),4000,200) $< -o $@

$(BUILD)/bench/unwinders: $(call objects,tests/bench/unwinders.c tests/bench/odd_frames.c \
		$(addprefix preload/,walk.c rules.c bounds.c modules.c cfi.c cfi_step.c))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ -lunwind -o $@

$(BUILD)/bench/stacks $(BUILD)/bench/naming: $(BUILD)/bench/%: $(call objects,tests/bench/%.c $(ANALYZER))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ $(LIBRARIES) -o $@

# The same sources again, under the sanitizers, with each compiler's output kept apart.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))

$(BUILD)/unit/obj/%.o: %.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(TEST_INCLUDES) $(SANITIZE) -MMD -MP -c $< -o $@

$(UNITS): $(BUILD)/unit/%: $(addprefix $(BUILD)/unit/obj/,tests/unit/%.o $(WORLD:.c=.o) $(LOGIC:.c=.o))
	$(CC) $(SANITIZE) $^ $(LIBRARIES) -lcmocka -o $@

$(BUILD)/fuzz/obj/%.o: %.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(WARNINGS) $(TEST_INCLUDES) $(SANITIZE) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZERS): $(BUILD)/fuzz/%: $(addprefix $(BUILD)/fuzz/obj/,tests/fuzz/%.o $(ANALYZER:.c=.o) \
		$(patsubst %.c,%.o,$(wildcard src/views/*.c src/views/*/*.c)))
	clang $(SANITIZE) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

$(BUILD)/fuzz/unwinding: $(BUILD)/fuzz/obj/preload/cfi.o $(BUILD)/fuzz/obj/preload/cfi_step.o

include tests/scan/scan.mk

.PHONY: programs demo test quick repeat lint lint-flags bench simulate fuzz soak
.SECONDARY:

programs: $(PROGRAMS) $(SCAN_PROGRAMS)

demo: $(PRODUCT) $(BUILD)/programs/daemon
	cd $(BUILD) && bin/heaptrend run -o demo.ht programs/daemon 20

PARTS := $(or $(ONLY),$(notdir $(UNITS)) unwinders simulate $(basename $(notdir $(wildcard tests/cli/*.bats))))
# They need only the packages of `make setup quick`, and mostly wait, so they can run side by side.
QUICK := commands merging top verdicts test_base test_calltree test_paths test_recording test_tables test_text

# What the named parts of tests/run need to have been built.
needed_by = $(PRODUCT) $(PROGRAMS) $(BUILD)/bench/stacks $(if $(filter marking,$1),$(SCAN_PROGRAMS)) \
	$(filter $(addprefix %/,$1),$(UNITS) $(BUILD)/sim/simulate $(BUILD)/bench/unwinders)

test: $(call needed_by,$(PARTS))
	@tests/run $(BUILD) $(PARTS)

quick: $(call needed_by,$(QUICK))
	@AT_ONCE=4 tests/run $(BUILD) $(QUICK)

repeat: $(call needed_by,$(PARTS))
	@TIMES=$(or $(TIMES),20) LOAD=$(or $(LOAD),$$(nproc)) tests/run $(BUILD) $(PARTS)

lint: | $(AFTER_SETUP)
	BUILD=$(BUILD) scripts/lint $(ONLY)

lint-flags: | $(AFTER_SETUP)
	@printf '%s\n' $(LANGUAGE) $(TEST_INCLUDES)

BENCH_TOOLS := $(PRODUCT) $(PROGRAMS) $(addprefix $(BUILD)/bench/,pairs pairs-linked unwinders stacks naming)

bench: $(BENCH_TOOLS)
	$(BUILD)/bench/unwinders
	BUILD=$(BUILD) python3 -B tests/bench/table.py

# The figures of single features: bench-attach, -exporter, -haskell, -keys, -page, -python, -readers and -scan.
bench-%: tests/bench/% $(BENCH_TOOLS)
	$< $(BUILD)

bench-%: tests/bench/%.py $(BENCH_TOOLS)
	BUILD=$(BUILD) /usr/bin/python3 -B $< $(BUILD)

# Seeds below 3,000 were used for tuning the rules.
simulate: $(BUILD)/sim/simulate $(BUILD)/sim/bounds
	$(BUILD)/sim/simulate 200000 600
	$(BUILD)/sim/bounds $(BUILD)/sim/bounds.ht

fuzz: $(PRODUCT) $(PROGRAMS) $(FUZZERS)
	tests/fuzz/run $(BUILD) $(or $(FUZZ_SECONDS),600)

soak: $(PRODUCT) $(PROGRAMS)
	tests/real/suites $(BUILD)/bin/heaptrend
	tests/real/controls $(BUILD)/bin/heaptrend 300
	tests/real/warp $(BUILD)/bin/heaptrend 60
	tests/real/python $(BUILD)/bin/heaptrend
