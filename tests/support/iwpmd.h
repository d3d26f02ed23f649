/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams of rdma-core 44's iwpmd on Linux 6.12, in hex. Its siw was made to map its ports as a
 * card does. The test's port mapper follows these, with the dialler's port and the handle put in.
 */
#ifndef TESTS_IWPMD_H
#define TESTS_IWPMD_H

#define IWPMD_ONE_AND_TWO "c6336401 Z*12 c6336402 Z*12"
#define IWPMD_TWO_AND_ONE "c6336402 Z*12 c6336401 Z*12"
#define IWPMD_V6_ONE_AND_TWO "fd00 Z*13 01 fd00 Z*13 02"
#define IWPMD_V6_TWO_AND_ONE "fd00 Z*13 02 fd00 Z*13 01"

/* 198.51.100.2 asks 198.51.100.1 for port 7473. Behind the IPv4 addresses is what memory held. */
#define IWPMD_REQUEST                                                                              \
	"0400 a0f1 1d31 a8ae 000055bf2bf66240 c6336402 Z*12 c6336401 47f8be550000380000000000 "    \
	"c6336402 000000000000000000003089"
#define IWPMD_TOOK_ACCEPT "1400 0000 1d31 a8ae 000055bf2bf66240" IWPMD_TWO_AND_ONE
#define IWPMD_ACK "2400 0000 1d31 a8ae 000055bf2bf66240" IWPMD_TWO_AND_ONE

/* fd00::2 asks fd00::1 for port 7483. */
#define IWPMD_V6_REQUEST "0600 942d 1d3b e718 000056549b077cb0" IWPMD_V6_TWO_AND_ONE "fd00 Z*13 02"
#define IWPMD_V6_TOOK_ACCEPT "1600 0000 1d3b e718 000056549b077cb0" IWPMD_V6_TWO_AND_ONE

/* 198.51.100.1 asks for port 7471, which is mapped to 53507, and for 7472, which is not there. */
#define IWPMD_TOOK_REQUEST "0400 d608 1d2f d608 629d391379f73866" IWPMD_ONE_AND_TWO "c6336401 Z*12"
#define IWPMD_ACCEPT "1400 0000 d103 d608 629d391379f73866" IWPMD_ONE_AND_TWO
#define IWPMD_TOOK_ACK "2400 0000 d103 d608 629d391379f73866" IWPMD_ONE_AND_TWO
#define IWPMD_REJECT "3400 0000 1d30 807c 0d583f19893f1125" IWPMD_ONE_AND_TWO

/* fd00::1 asks for port 7481, which is mapped to 59199. */
#define IWPMD_V6_TOOK_REQUEST                                                                      \
	"0600 c586 1d39 c586 6593fee29421cf09" IWPMD_V6_ONE_AND_TWO "fd00 Z*13 01"
#define IWPMD_V6_ACCEPT "1600 0000 e73f c586 6593fee29421cf09" IWPMD_V6_ONE_AND_TWO
#define IWPMD_V6_TOOK_ACK "2600 0000 e73f c586 6593fee29421cf09" IWPMD_V6_ONE_AND_TWO

#endif
