# make install, uninstall, dist, deb and ship: see docs/installing.md

PREFIX ?= /usr/local
# What runs a cross-compiled command, which the manual page and the completions are made from.
EMULATOR ?=

HELP_FILES := $(addprefix $(BUILD)/help/heaptrend.,man bash zsh fish)
SHIP_TESTS := $(addprefix ship-,install package clang aarch64 old-glibc bare-bookworm bare-trixie bare-sid)
TARBALL := $(BUILD)/heaptrend-$(VERSION).tar.gz

.PHONY: help-files install uninstall dist deb ship $(SHIP_TESTS)

help-files: $(HELP_FILES)

$(BUILD)/help/all.txt: $(BUILD)/bin/heaptrend packaging/help/gather
	@mkdir -p $(@D)
	packaging/help/gather $(EMULATOR) $< >$@.new && mv $@.new $@

$(BUILD)/help/heaptrend.%: $(BUILD)/help/all.txt packaging/help/parse.awk packaging/help/%.awk
	awk -f $(word 2,$^) -f $(word 3,$^) $< >$@.new && mv $@.new $@

# Through the environment, a path needs no quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: $(PRODUCT) $(HELP_FILES)
	packaging/place install $(BUILD)

uninstall:
	packaging/place uninstall $(BUILD)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=heaptrend-$(VERSION)/ -o $(TARBALL) HEAD

# dpkg-buildpackage cleans its tree and writes beside it, so it gets a tree of its own.
deb: dist | $(AFTER_SETUP)
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && tar -xf $(TARBALL) -C "$$tree" && \
	(cd "$$tree"/heaptrend-* && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --no-sign) && \
	rm -rf $(BUILD)/deb && mkdir $(BUILD)/deb && mv "$$tree"/heaptrend*_* $(BUILD)/deb

ship: $(SHIP_TESTS)

ship-package: deb
ship-aarch64: $(PRODUCT)
$(SHIP_TESTS): ship-%: $(BUILD)/programs/daemon
	env -u MAKEFLAGS tests/ship/$(patsubst bare-%,bare,$*) $(BUILD) $(patsubst bare-%,%,$(filter bare-%,$*))
