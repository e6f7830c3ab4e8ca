# What tests/cli/marking.bats runs.
MARKING := $(addprefix src/scan/,scanned.c state.c block_map.c roots.c graph.c new_blocks.c held.c lost.c marking.c) \
	$(wildcard src/scan/allocators/*.c) tests/scan/scanner.c \
	src/supervisor/procfs.c src/supervisor/lapses.c $(wildcard analyzer/base/*.c analyzer/profile/*.c)
SCAN_PROGRAMS := $(addprefix $(BUILD)/programs/,scanner scanner-sanitized holdings holdings-lsan)
$(SCAN_PROGRAMS): | $(BUILD)/programs

$(BUILD)/programs/scanner: $(call objects,$(MARKING))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/programs/scanner-sanitized: $(addprefix $(BUILD)/unit/obj/,$(MARKING:.c=.o))
	$(CC) $(SANITIZE) $^ $(LIBRARIES) -o $@

$(BUILD)/programs/holdings $(BUILD)/programs/holdings-lsan: tests/scan/holdings.cpp tests/scan/roll.h
	$(CXX) $(PROGRAM_FLAGS) -O1 -std=c++17 $(if $(filter %-lsan,$@),-fsanitize=leak) $< -o $@
