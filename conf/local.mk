dist_doc_DATA += conf/iwcmd.conf
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = conf/completion/iwcmctl

# systemd searches both of these under /usr and /usr/local, and the second under ~/.local too.
systemunitdir = $(prefix)/lib/systemd/system
userunitdir = $(datadir)/systemd/user

# Without libsystemd, the daemon could not take its socket from them.
if HAVE_SYSTEMD
dist_systemunit_DATA = conf/iwcmd.service conf/iwcmd.socket
dist_userunit_DATA = conf/user/iwcmd.service conf/user/iwcmd.socket

set-unit-paths:
	sed -i 's|=/usr/sbin/iwcmd|=$(sbindir)/iwcmd|' \
		'$(DESTDIR)$(systemunitdir)/iwcmd.service' '$(DESTDIR)$(userunitdir)/iwcmd.service'
else
set-unit-paths:
endif
