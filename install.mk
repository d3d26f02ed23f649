# What lets an installed tree be moved, and the binary tarball. See docs/ci.md.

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

bin_dist = $(distdir)-linux-$(host_cpu)
bin_dist_dir = .
bin_dist_work = $(abs_builddir)/dist-bin.tmp

# The units stay out: systemd would not find them, and they name the daemon by an absolute path.
.PHONY: dist-bin stage
dist-bin: all
	rm -rf '$(bin_dist_work)'
	$(MAKE) $(AM_MAKEFLAGS) install-strip DESTDIR='$(bin_dist_work)/root' pc_wants_rpath=yes \
		systemunitdir=/units/system userunitdir=/units/user
	rm -rf '$(bin_dist_work)/root/units'
	mv '$(bin_dist_work)/root$(abspath $(prefix))' '$(bin_dist_work)/$(bin_dist)'
	@if find '$(bin_dist_work)' -path '*/$(bin_dist)' -prune -o ! -type d -printf '%P\n' | \
		sed 's/^root//' | grep .; then \
		echo "These lie outside $(prefix), so the tree could not be moved." >&2; \
		rm -rf '$(bin_dist_work)'; exit 1; \
	fi
	tar -czf '$(bin_dist_dir)/$(bin_dist).tar.gz' --owner=0 --group=0 --numeric-owner \
		--mode=go=rX --sort=name -C '$(bin_dist_work)' '$(bin_dist)'
	rm -rf '$(bin_dist_work)'

CLEANFILES = $(bin_dist).tar.gz
