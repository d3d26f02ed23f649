/* SPDX-License-Identifier: BSD-2-Clause */
#include "ucma/imports.h"

#include <link.h>
#include <string.h>

#include "common/util.h"

/* Under the link's lock, like all of ucma. */
static unsigned long long loads_seen;
static bool is_imported;

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			return pointer_from(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
	}
	return NULL;
}

/* The names of the symbols that an object imports or exports are all in one table. */
static bool names_symbol(const struct dl_phdr_info *object, const char *name)
{
	uint64_t table = 0;
	size_t len = 0;

	for (const ElfW(Dyn) *entry = dynamic_section(object); entry && entry->d_tag != DT_NULL;
	     entry++) {
		if (entry->d_tag == DT_STRTAB)
			table = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			len = entry->d_un.d_val;
	}
	/* The loader relocates the entry only where the section is writable. */
	if (table < object->dlpi_addr)
		table += object->dlpi_addr;
	return len > 0 && memmem(pointer_from(table), len, name, strlen(name) + 1);
}

static int look_at(struct dl_phdr_info *object, size_t size, void *loads)
{
	if (object->dlpi_adds == loads_seen)
		return true;
	*(unsigned long long *)loads = object->dlpi_adds;
	is_imported = !strstr(object->dlpi_name, "librdmacm.so") &&
	              names_symbol(object, "rdma_establish");
	return is_imported;
}

bool program_may_establish(void)
{
	unsigned long long loads = loads_seen;

	dl_iterate_phdr(look_at, &loads);
	loads_seen = loads;
	return is_imported;
}
