# What lets an installed tree be moved.

# $(call below_prefix,DIRECTORY): the rest of its path, or nothing if it lies elsewhere.
prefix_slash = $(patsubst //,/,$(abspath $(prefix))/)
below_prefix = $(patsubst $(prefix_slash)%,%,$(filter $(prefix_slash)%,$(abspath $(1))))
pc_directory = $(if $(call below_prefix,$(1)),$${prefix}/$(call below_prefix,$(1)),$(1))

pc_to_prefix = $(shell realpath -ms --relative-to='$(pkgconfigdir)' '$(prefix_slash)')
pc_prefix = $(if $(call below_prefix,$(pkgconfigdir)),$${pcfiledir}/$(pc_to_prefix),$(prefix))
# The loader needs no help under /usr, where distributions forbid a run path.
pc_wants_rpath = $(filter-out / /usr/,$(prefix_slash))
pc_rpath = -Wl,-rpath,$${libdir}

# Not in configure, since make install may be given other directories.
set-pc-paths:
	cd '$(DESTDIR)$(pkgconfigdir)' && sed -i \
		-e 's|^prefix=.*|prefix=$(pc_prefix)|' \
		-e 's|^libdir=.*|libdir=$(call pc_directory,$(libdir))|' \
		-e 's|^includedir=.*|includedir=$(call pc_directory,$(includedir))|' \
		-e 's|^rpath=.*|rpath=$(if $(pc_wants_rpath),$(pc_rpath))|' $(pkgconfig_DATA)

installed_libraries = $(patsubst %.la,'$(DESTDIR)$(libdir)'/%,$(lib_LTLIBRARIES)) \
	$(patsubst %.la,'$(DESTDIR)$(pkglibdir)'/%,$(pkglib_LTLIBRARIES))

# They hold absolute paths, and nothing needs them.
remove-la-files:
	for library in $(installed_libraries); do rm -f "$$library.la" || exit; done

# libtool would learn these names from the .la files. Following the link spares other releases.
uninstall-libraries:
	for library in $(installed_libraries); do \
		if file=$$(readlink "$$library.so"); then \
			rm -f "$${library%/*}/$$file" "$${library%/*}/$${file%.*.*}" || exit; \
		fi; \
		rm -f "$$library.so" || exit; \
	done
