dist_doc_DATA += conf/iwcmd.conf
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = conf/completion/iwcmctl
