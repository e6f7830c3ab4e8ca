PPROF := $(BUILD)/gen/pprof.pb-c

# Whatever links the analyzer gets the generated messages, and any of it may include their header.
$(foreach tree,obj unit/obj fuzz/obj,$(patsubst %.c,$(BUILD)/$(tree)/%.o,$(ANALYZER) $(COMMAND) \
	$(wildcard tests/unit/*.c tests/fuzz/*.c))) lint-flags: | $(PPROF).h
ANALYZER += $(PPROF).c

$(PPROF).c $(PPROF).h &: analyzer/formats/pprof.proto | $(AFTER_SETUP)
	@mkdir -p $(@D)
	protoc --proto_path=$(<D) --c_out=$(@D) $<

$(call objects,$(PPROF).c): $(PPROF).c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@
