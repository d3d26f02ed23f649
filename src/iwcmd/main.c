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
#include "iwcmd/os/endpoint.h"
#include "iwcmd/os/service.h"

enum {
	EXIT_USAGE = 2,
	MAX_KEPT_LOG = 1024 * 1024,
};

enum long_option {
	OPTION_CHECK_CONFIG = UCHAR_MAX + 1,
	OPTION_ON_DEMAND,
	OPTION_UNTIL_EOF,
	OPTION_VERSION,
};

struct options {
	struct config_source source;
	const char *socket_path;
	bool check_config;
	bool on_demand;
	bool until_eof;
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
	      "  --on-demand     be a user's own daemon: detach, and exit when idle\n"
	      "  --until-eof     exit when standard input, a pipe, is closed\n",
	      out);
	exit(status);
}

static void take_option(struct options *options, int option)
{
	switch (option) {
	case 'c':
		options->source.path = optarg;
		break;
	case 's':
		options->socket_path = optarg;
		break;
	case 'o':
		if (options->source.override_count == MAX_OVERRIDES) {
			log_error("-o can be given at most %d times", MAX_OVERRIDES);
			exit(EXIT_USAGE);
		}
		options->source.overrides[options->source.override_count++] = optarg;
		break;
	case 'v':
		options->source.verbose = true;
		break;
	case OPTION_CHECK_CONFIG:
		options->check_config = true;
		break;
	case OPTION_ON_DEMAND:
		options->on_demand = options->source.prefer_users_file = true;
		break;
	case OPTION_UNTIL_EOF:
		options->until_eof = true;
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

static bool input_is_pipe(void)
{
	struct stat status;

	return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

static void parse_options(struct options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "check-config", no_argument, NULL, OPTION_CHECK_CONFIG },
		{ "on-demand", no_argument, NULL, OPTION_ON_DEMAND },
		{ "until-eof", no_argument, NULL, OPTION_UNTIL_EOF },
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
	if (options->until_eof && (options->on_demand || !input_is_pipe())) {
		log_error("--until-eof needs a pipe for standard input, and no --on-demand");
		exit(EXIT_USAGE);
	}
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* What the last daemon said may explain why there is a new one, so it stays unless it is long. */
static int open_log(const char *path)
{
	struct stat status;
	const int start = lstat(path, &status) == 0 && status.st_size > MAX_KEPT_LOG ? O_TRUNC : 0;

	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | start, S_IRUSR | S_IWUSR);
}

/* Goes into the background. The parent's exit tells whoever started us that the socket is ready. */
static bool detach(const char *socket_path, const char *config_path)
{
	/* A relative path must still lead to the socket at exit, and to the file at a reload. */
	const bool stay_here = *socket_path != '/' || (config_path && *config_path != '/');
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.log", socket_path);

	const int log_fd = open_log(path);
	if (log_fd < 0 || daemon(stay_here, false) != 0) {
		log_error("cannot detach, with the log in %s: %s", path, strerror(errno));
		return false;
	}
	dup2(log_fd, STDERR_FILENO);
	close(log_fd);
	log_open();
	return true;
}

static int serve_own_socket(struct daemon *daemon, const char *path)
{
	char system_socket[] = IWCM_SYSTEM_SOCKET;
	struct endpoint endpoint;

	if (daemon->on_demand)
		closefrom(STDERR_FILENO + 1);
	if (!path) {
		path = IWCM_SYSTEM_SOCKET;
		mkdir(dirname(system_socket), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
	}

	const int error = endpoint_open(&endpoint, path);
	if (error == -EADDRINUSE && daemon->on_demand)
		return EXIT_SUCCESS; /* two started at once, and the other one serves both */
	if (error) {
		log_error("cannot listen at %s: %s", path,
		          error == -EADDRINUSE ? "another iwcmd is running there"
		          : error == -ENOTSOCK ? "that file exists, and is not a socket"
		                               : strerror(-error));
		return EXIT_FAILURE;
	}

	const bool done = (!daemon->on_demand || detach(path, daemon->source->path)) &&
	                  daemon_run(daemon, &endpoint);
	endpoint_close(&endpoint);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int serve(struct daemon *daemon, const char *socket_path)
{
	struct endpoint endpoint;
	int fd;
	const int count = service_take_sockets(&fd);

	if (count == 0)
		return serve_own_socket(daemon, socket_path);
	if (count != 1 || endpoint_adopt(&endpoint, fd) != 0) {
		log_error(
			"socket activation must pass one UNIX socket, from ListenSequentialPacket= "
			"with Accept=no");
		return EXIT_FAILURE;
	}

	const bool done = daemon_run(daemon, &endpoint);
	endpoint_close(&endpoint);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int print_config(const struct config *config, const struct config_source *source)
{
	if (!source->path && *config->path)
		log_info("read %s", config->path);
	config_print(config, stdout);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	static struct daemon daemon;
	static struct options options;

	/* Past ulimit -f, a write to the log and the sizing of shared memory are only to fail. */
	signal(SIGXFSZ, SIG_IGN);
	log_open();
	parse_options(&options, argc, argv);
	daemon.source = &options.source;
	if (!daemon_configure(&daemon))
		return EXIT_FAILURE;
	if (options.check_config)
		return print_config(&daemon.config, &options.source);
	daemon.on_demand = options.on_demand;
	daemon.until_eof = options.until_eof;
	signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();
	return serve(&daemon, options.socket_path);
}
