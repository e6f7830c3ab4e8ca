# glibc keeps its base64 encoder in libresolv.
LIBRARIES += -lresolv

# The compiler's lists of dependencies leave out what the assembler includes.
$(foreach objects,obj unit/obj fuzz/obj,$(BUILD)/$(objects)/src/views/page/assets.o): \
	$(wildcard $(addprefix src/views/page/*.,html css js svg))
