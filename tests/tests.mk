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
