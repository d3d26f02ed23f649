dist_man_MANS = man/iwcm.7 man/iwcmctl.1 man/iwcmd.8 man/iwcmd.conf.5
