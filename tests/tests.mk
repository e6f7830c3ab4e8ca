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

.SECONDARY:

$(BUILD)/bench/%: tests/bench/%.c Makefile | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -fno-builtin -pthread $< -o $@

PROGRAM_FLAGS := -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror) -O2 -g -fno-builtin -pthread -Iinclude
PROGRAMS := $(addprefix $(BUILD)/programs/,daemon shapes memory processes insides entries \
	own_allocator shapes-static libfirst.so libsecond.so libunwinding.so)
$(PROGRAMS): tests/programs/pace.h include/heaptrend/heaptrend.h | $(BUILD)/programs

$(BUILD)/programs: | $(AFTER_SETUP)
	@mkdir -p $@

$(BUILD)/programs/%: tests/programs/%.c
	$(CC) $(PROGRAM_FLAGS) $< -lm -o $@

$(BUILD)/programs/%-static: tests/programs/%.c
	$(CC) $(PROGRAM_FLAGS) -static $< -o $@

$(BUILD)/programs/%: tests/programs/%.cpp
	$(CXX) $(PROGRAM_FLAGS) -std=c++17 -fsized-deallocation $< -o $@

$(BUILD)/programs/libunwinding.so: tests/programs/unwinding.cpp
	$(CXX) $(PROGRAM_FLAGS) -shared -fPIC $< -o $@

$(BUILD)/programs/libfirst.so $(BUILD)/programs/libsecond.so: $(BUILD)/programs/lib%.so: tests/programs/plugin.c
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -DNAME=$*_plugin -DFRAME=$(if $(filter first,$*),4000,200) $< -o $@

programs: $(PROGRAMS)
