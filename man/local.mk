dist_man_MANS = man/iwcm.7 man/iwcmctl.1 man/iwcmd.8 man/iwcmd.conf.5

LIBRARY_PAGES = $(wildcard $(srcdir)/man/*.3)
dist_man3_MANS = $(LIBRARY_PAGES)

# The names in a page's NAME section, other than its own. Each becomes a link to it.
other_names = $(filter-out $(basename $(notdir $(1))), \
	$(shell sed -n '/^\.Nd/q; s/^\.Nm \([^ ]*\).*/\1/p' $(1)))

install-man-links:
	@cd '$(DESTDIR)$(man3dir)' $(foreach page,$(LIBRARY_PAGES), \
		$(foreach name,$(call other_names,$(page)),&& ln -sf $(notdir $(page)) $(name).3))

uninstall-man-links:
	@rm -f $(foreach page,$(LIBRARY_PAGES), \
		$(patsubst %,'$(DESTDIR)$(man3dir)/%.3',$(call other_names,$(page))))
