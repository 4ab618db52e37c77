/* Section numbers are those of PKWARE's APPNOTE.TXT. */
#include "api/zip.h"

enum { PLAIN_VERSION = 10, DEFLATE_VERSION = 20, ZIP64_VERSION = 45 };
enum {
    MADE_ON_UNIX = 3 << 8,
    FILE_MODE = 0100644,
    HAS_DESCRIPTOR = 8,
    NAME_IS_UTF8 = 1 << 11,
    DEFLATE = 8
};
enum { BLOCK_HEADER_BYTES = 5, DESCRIPTOR_BYTES = 16 };

static void put(GString *out, int bytes, uint64_t value)
{
    for (int i = 0; i < bytes; i++)
        g_string_append_c(out, (char)(value >> 8 * i));
}

static uint64_t packed_size(const zip_entry *entry)
{
    return entry->size + (entry->in_blocks ? (entry->block_count + 1) * BLOCK_HEADER_BYTES : 0);
}

static void put_sizes(GString *out, const zip_entry *entry, int zip64_fields)
{
    put(out, 4, entry->crc);
    put(out, 4, zip64_fields ? UINT32_MAX : packed_size(entry));
    put(out, 4, zip64_fields ? UINT32_MAX : entry->size);
}

/* The fields that 4.3.7 and 4.3.12 share, from the version needed to the extra field's length. */
static void put_description(GString *out, const zip_entry *entry, int zip64_fields, bool with_sizes)
{
    struct tm utc;
    gmtime_r(&entry->modified, &utc);
    put(out, 2, zip64_fields ? ZIP64_VERSION : entry->in_blocks ? DEFLATE_VERSION : PLAIN_VERSION);
    put(out, 2,
        (entry->in_blocks ? HAS_DESCRIPTOR : 0) | (g_str_is_ascii(entry->name) ? 0 : NAME_IS_UTF8));
    put(out, 2, entry->in_blocks ? DEFLATE : 0);
    put(out, 2, utc.tm_hour << 11 | utc.tm_min << 5 | utc.tm_sec / 2);
    put(out, 2, MAX(utc.tm_year - 80, 0) << 9 | (utc.tm_mon + 1) << 5 | utc.tm_mday);
    put_sizes(out, with_sizes ? entry : &(zip_entry){}, zip64_fields);
    put(out, 2, strlen(entry->name));
    put(out, 2, zip64_fields ? 4 + 8 * zip64_fields : 0);
}

/* 4.5.3: both sizes, and in the directory the header's offset too. */
static void put_name_and_extra(GString *out, const zip_entry *entry, int zip64_fields,
                               uint64_t offset)
{
    g_string_append(out, entry->name);
    if (zip64_fields) {
        put(out, 2, 1);
        put(out, 2, 8 * zip64_fields);
    }
    for (int i = 0; i < zip64_fields; i++)
        put(out, 8, i < 2 ? entry->size : offset);
}

GString *zip_header(const zip_entry *entry)
{
    int zip64_fields = entry->size >= UINT32_MAX ? 2 : 0;
    GString *out = g_string_new("PK\3\4");
    put_description(out, entry, zip64_fields, !entry->in_blocks);
    put_name_and_extra(out, entry, zip64_fields, 0);
    return out;
}

/* RFC 1951, 3.2.4 */
static GString *block_header(size_t size, bool is_last)
{
    GString *out = g_string_new(nullptr);
    put(out, 1, is_last);
    put(out, 2, size);
    put(out, 2, ~size);
    return out;
}

GString *zip_block_header(size_t size)
{
    return block_header(size, false);
}

/* 4.3.9 */
GString *zip_descriptor(const zip_entry *entry)
{
    GString *out = g_string_append(block_header(0, true), "PK\7\10");
    put_sizes(out, entry, 0);
    return out;
}

static void put_directory_entry(GString *out, const zip_entry *entry, uint64_t offset)
{
    int zip64_fields = entry->size >= UINT32_MAX || offset >= UINT32_MAX ? 3 : 0;
    g_string_append(out, "PK\1\2");
    put(out, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put_description(out, entry, zip64_fields, true);
    put(out, 6, 0); /* no comment, the first disk, not text */
    put(out, 4, (uint64_t)FILE_MODE << 16);
    put(out, 4, zip64_fields ? UINT32_MAX : offset);
    put_name_and_extra(out, entry, zip64_fields, offset);
}

/* 4.3.14 and 4.3.15 */
static void put_zip64_end(GString *out, size_t count, uint64_t size, uint64_t offset)
{
    g_string_append(out, "PK\6\6");
    put(out, 8, 44); /* the rest of this record */
    put(out, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put(out, 2, ZIP64_VERSION);
    put(out, 8, 0); /* two disk numbers */
    put(out, 8, count);
    put(out, 8, count);
    put(out, 8, size);
    put(out, 8, offset);
    g_string_append(out, "PK\6\7");
    put(out, 4, 0);
    put(out, 8, offset + size);
    put(out, 4, 1); /* one disk */
}

GString *zip_directory(const zip_entry *entries, size_t count)
{
    GString *out = g_string_new(nullptr);
    uint64_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        put_directory_entry(out, &entries[i], offset);
        g_autoptr(GString) header = zip_header(&entries[i]);
        offset +=
            header->len + packed_size(&entries[i]) + (entries[i].in_blocks ? DESCRIPTOR_BYTES : 0);
    }
    uint64_t size = out->len;
    if (offset >= UINT32_MAX)
        put_zip64_end(out, count, size, offset);
    g_string_append(out, "PK\5\6"); /* 4.3.16 */
    put(out, 4, 0);                 /* two disk numbers */
    put(out, 2, count);
    put(out, 2, count);
    put(out, 4, size);
    put(out, 4, MIN(offset, UINT32_MAX));
    put(out, 2, 0); /* no comment */
    return out;
}
