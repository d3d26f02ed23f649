/* SPDX-License-Identifier: BSD-2-Clause */
/* iwcmd(8): options, configuration and start-up. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "iwcmd/daemon.h"
#include "iwcmd/endpoint.h"

#define SYSTEM_CONFIG SYSCONFDIR "/iwcmd.conf"

enum {
	EXIT_USAGE = 2,
	MAX_OVERRIDES = 64,
};

enum long_option {
	OPTION_CHECK_CONFIG = UCHAR_MAX + 1,
	OPTION_ON_DEMAND,
	OPTION_VERSION,
};

struct options {
	const char *config_path;
	const char *socket_path;
	const char *overrides[MAX_OVERRIDES];
	size_t override_count;
	bool verbose;
	bool check_config;
	bool on_demand;
};

static _Noreturn void usage(FILE *out, int status)
{
	fputs("usage: iwcmd [-v] [-c FILE] [-s SOCKET] [-o SECTION.KEY=VALUE]... [--check-config]\n"
	      "\n"
	      "  -c FILE         read the settings from FILE, not " SYSTEM_CONFIG "\n"
	      "  -s SOCKET       listen at SOCKET, not " IWCM_SYSTEM_SOCKET "\n"
	      "  -o S.KEY=VALUE  override one setting, as in -o mpa.crc=no\n"
	      "  -v              log every change of state\n"
	      "  --check-config  print the settings in force, and exit\n"
	      "  --on-demand     be a user's own daemon: detach, and exit when idle\n",
	      out);
	exit(status);
}

static void take_option(struct options *options, int option)
{
	switch (option) {
	case 'c':
		options->config_path = optarg;
		break;
	case 's':
		options->socket_path = optarg;
		break;
	case 'o':
		if (options->override_count == MAX_OVERRIDES) {
			log_error("-o can be given at most %d times", MAX_OVERRIDES);
			exit(EXIT_USAGE);
		}
		options->overrides[options->override_count++] = optarg;
		break;
	case 'v':
		options->verbose = true;
		break;
	case OPTION_CHECK_CONFIG:
		options->check_config = true;
		break;
	case OPTION_ON_DEMAND:
		options->on_demand = true;
		break;
	case OPTION_VERSION:
		puts("iwcmd " PACKAGE_VERSION);
		exit(EXIT_SUCCESS);
	case 'h':
		usage(stdout, EXIT_SUCCESS);
	default:
		usage(stderr, EXIT_USAGE);
	}
}

static void parse_options(struct options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "check-config", no_argument, NULL, OPTION_CHECK_CONFIG },
		{ "on-demand", no_argument, NULL, OPTION_ON_DEMAND },
		{ "version", no_argument, NULL, OPTION_VERSION },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "c:s:o:vh", long_options, NULL)) != -1)
		take_option(options, option);
	if (optind < argc) {
		log_error("unexpected argument \"%s\"", argv[optind]);
		usage(stderr, EXIT_USAGE);
	}
}

/* Returns NULL if there is no file to read. */
static const char *default_config(bool on_demand, char path[PATH_MAX])
{
	const char *const config_home = getenv("XDG_CONFIG_HOME");
	const char *const home = getenv("HOME");

	*path = '\0';
	if (config_home && *config_home == '/')
		snprintf(path, PATH_MAX, "%s/iwcm/iwcmd.conf", config_home);
	else if (home)
		snprintf(path, PATH_MAX, "%s/.config/iwcm/iwcmd.conf", home);
	if (on_demand && access(path, F_OK) == 0)
		return path;
	return access(SYSTEM_CONFIG, F_OK) == 0 ? SYSTEM_CONFIG : NULL;
}

static bool configure(struct config *config, const struct options *options)
{
	char buffer[PATH_MAX];
	const char *const path = options->config_path ? options->config_path
	                                              : default_config(options->on_demand, buffer);

	config_defaults(config);
	if (path && !config_read(config, path))
		return false;
	for (size_t i = 0; i < options->override_count; i++) {
		if (!config_override(config, options->overrides[i]))
			return false;
	}
	if (options->verbose)
		config->log_level = LOG_LEVEL_DEBUG;
	return true;
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* Whoever started us sees the parent exit, with the socket ready. The log goes beside the socket.
 */
static bool detach(const char *socket_path)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.log", socket_path);

	const int log_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	if (log_fd < 0 || daemon(0, 0) != 0) {
		log_error("cannot detach, with the log in %s: %s", path, strerror(errno));
		return false;
	}
	dup2(log_fd, STDERR_FILENO);
	close(log_fd);
	return true;
}

static int serve(struct daemon *daemon, const char *socket_path)
{
	struct endpoint endpoint;
	const int error = endpoint_open(&endpoint, socket_path);

	if (error == -EADDRINUSE && daemon->on_demand)
		return EXIT_SUCCESS; /* two started at once, and the other one serves both */
	if (error) {
		log_error("cannot listen at %s: %s", socket_path,
		          error == -EADDRINUSE ? "another iwcmd is running there"
		          : error == -ENOTSOCK ? "that file exists, and is not a socket"
		                               : strerror(-error));
		return EXIT_FAILURE;
	}

	const bool done =
		(!daemon->on_demand || detach(socket_path)) && daemon_run(daemon, &endpoint);
	endpoint_close(&endpoint);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	static struct daemon daemon;
	struct options options = { 0 };
	char system_socket[] = IWCM_SYSTEM_SOCKET;

	parse_options(&options, argc, argv);
	if (!configure(&daemon.config, &options))
		return EXIT_FAILURE;
	if (options.check_config) {
		config_print(&daemon.config, stdout);
		return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	log_set_level(daemon.config.log_level);
	daemon.on_demand = options.on_demand;
	if (options.on_demand)
		closefrom(STDERR_FILENO + 1);
	if (!options.socket_path) {
		options.socket_path = IWCM_SYSTEM_SOCKET;
		mkdir(dirname(system_socket), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
	}
	signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();
	return serve(&daemon, options.socket_path);
}
