/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An MPI program that checks every word that it gets, by point to point, collective and one-sided
 * calls. MPI aborts the job if a call fails. tests/support/mpi.sh knows how much this moves.
 */
#include <err.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	/* Sizes in words, for MPI's inline, eager and rendezvous protocols. */
	SMALL = 1,
	MEDIUM = 500,
	LARGE = 1 << 17,
	INCREMENTS = 10,
};

enum step {
	MESSAGES,
	BROADCAST,
	REDUCTION,
	ALL_TO_ALL,
	PUT,
	GET
};

static int rank, ranks;

/* No two words of a run are alike, and none is 0. */
static uint64_t word(enum step step, int from, int to, int index)
{
	return ((((uint64_t)step + 1) * ranks + from) * ranks + to) * LARGE + index;
}

static uint64_t *allocate(size_t count)
{
	uint64_t *const words = calloc(count, sizeof(*words));

	if (!words)
		err(EXIT_FAILURE, "calloc");
	return words;
}

static void expect(const char *what, uint64_t got, uint64_t wanted)
{
	if (got == wanted)
		return;
	warnx("rank %d: %s gave %ju, not %ju", rank, what, (uintmax_t)got, (uintmax_t)wanted);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void fill(uint64_t *words, int count, enum step step, int to)
{
	for (int i = 0; i < count; i++)
		words[i] = word(step, rank, to, i);
}

static void verify(const char *what, const uint64_t *words, int count, enum step step, int from)
{
	for (int i = 0; i < count; i++)
		expect(what, words[i], word(step, from, rank, i));
}

/* The buffers are new each time, so that MPI's cache of registrations sees memory come and go. */
static void send_to_each(int count)
{
	for (int distance = 1; distance < ranks; distance++) {
		const int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
		uint64_t *const out = allocate(count), *const in = allocate(count);

		fill(out, count, MESSAGES, to);
		MPI_Sendrecv(out, count, MPI_UINT64_T, to, 0, in, count, MPI_UINT64_T, from, 0,
		             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		verify("MPI_Sendrecv", in, count, MESSAGES, from);
		free(out);
		free(in);
	}
}

static void broadcast(int count)
{
	uint64_t *const words = allocate(count);

	fill(words, count, BROADCAST, 0);
	MPI_Bcast(words, count, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("MPI_Bcast", words[i], word(BROADCAST, 0, 0, i));
	free(words);
}

static void reduce(int count)
{
	uint64_t *const words = allocate(count);

	fill(words, count, REDUCTION, 0);
	MPI_Allreduce(MPI_IN_PLACE, words, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		uint64_t sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += word(REDUCTION, from, 0, i);
		expect("MPI_Allreduce", words[i], sum);
	}
	free(words);
}

static void all_to_all(int count)
{
	uint64_t *const out = allocate(ranks * count), *const in = allocate(ranks * count);

	for (int to = 0; to < ranks; to++)
		fill(&out[to * count], count, ALL_TO_ALL, to);
	MPI_Alltoall(out, count, MPI_UINT64_T, in, count, MPI_UINT64_T, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		verify("MPI_Alltoall", &in[from * count], count, ALL_TO_ALL, from);
	free(out);
	free(in);
}

/* Each window has a part for each rank. */
static void put_and_get(int count)
{
	uint64_t *const exposed = allocate(ranks * count), *const own = allocate(ranks * count);
	MPI_Win window;

	MPI_Win_create(exposed, ranks * count * sizeof(*exposed), sizeof(*exposed), MPI_INFO_NULL,
	               MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	for (int peer = 0; peer < ranks; peer++) {
		fill(&own[peer * count], count, PUT, peer);
		MPI_Put(&own[peer * count], count, MPI_UINT64_T, peer, rank * count, count,
		        MPI_UINT64_T, window);
	}
	MPI_Win_fence(0, window);
	for (int peer = 0; peer < ranks; peer++) {
		verify("MPI_Put", &exposed[peer * count], count, PUT, peer);
		fill(&exposed[peer * count], count, GET, peer);
	}
	MPI_Win_fence(0, window);
	for (int peer = 0; peer < ranks; peer++)
		MPI_Get(&own[peer * count], count, MPI_UINT64_T, peer, rank * count, count,
		        MPI_UINT64_T, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int peer = 0; peer < ranks; peer++)
		verify("MPI_Get", &own[peer * count], count, GET, peer);
	MPI_Win_free(&window);
	free(exposed);
	free(own);
}

/* All count on rank 0's word. Between them they must have seen each value once. */
static void count_together(void)
{
	const uint64_t one = 1, total = ranks * INCREMENTS;
	uint64_t *const counter = allocate(1), *const seen = allocate(total), before;
	MPI_Win window;

	MPI_Win_create(counter, sizeof(*counter), sizeof(*counter), MPI_INFO_NULL, MPI_COMM_WORLD,
	               &window);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < INCREMENTS; i++) {
		MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		expect("MPI_Fetch_and_op, divided by the total,", before / total, 0);
		seen[before]++;
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	MPI_Allreduce(MPI_IN_PLACE, seen, total, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (uint64_t value = 0; value < total; value++)
		expect("counting a value of MPI_Fetch_and_op", seen[value], 1);
	expect("the counter", *counter, rank == 0 ? total : 0);
	free(counter);
	free(seen);
}

int main(int argc, char **argv)
{
	static const int counts[] = { SMALL, MEDIUM, LARGE };

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		send_to_each(counts[i]);
		broadcast(counts[i]);
		reduce(counts[i]);
		all_to_all(counts[i]);
		put_and_get(counts[i]);
	}
	count_together();
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks got the right data\n", ranks);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
