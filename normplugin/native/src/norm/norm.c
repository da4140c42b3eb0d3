/* Cuts a tensor into pieces, measures them, combines their moments, and applies the result.
 *
 * The pieces depend on the shape alone, so the result is the same on any number of threads.
 */
#include "norm.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TASK_SIZE 16384 /* Floats. Less is not worth handing to another thread. */
#define CACHED 131072   /* Floats that surely fit the second-level cache of one core. */
#define ENOUGH_BANDS 8  /* Fewer would leave threads idle. */
#define PIECE_ROWS 32   /* At least, so that the moments stay small beside the tensor. */

/* A plane is one block of one sample. Each is cut into the same number of pieces. A band is a run
 * of planes that holds whole groups.
 */
typedef struct {
    const Norm *norm;
    size_t blocks, padded_channels;
    size_t pieces, pieces_per_plane, pieces_per_task, rows_per_piece;
    size_t planes_per_band, bands_per_sample;
    Moments moments;                   /* [pieces, block] */
    Moments totals;                    /* [samples, padded_channels] */
    Line line;                         /* The same. */
    float *slope_before, *slope_after; /* The same. */
} Job;

static size_t least(size_t a, size_t b) { return a < b ? a : b; }
static size_t divided_up(size_t a, size_t b) { return (a + b - 1) / b; }

static size_t rows_of(const Job *job, size_t piece_in_plane) {
    return least(job->norm->positions - piece_in_plane * job->rows_per_piece, job->rows_per_piece);
}

static Piece piece_at(const Job *job, size_t plane, size_t piece_in_plane) {
    const Norm *norm = job->norm;
    size_t start = (plane * norm->positions + piece_in_plane * job->rows_per_piece) * norm->block;
    return (Piece){norm->x + start, norm->residual ? norm->residual + start : NULL,
                   norm->y + start, rows_of(job, piece_in_plane), norm->block};
}

static void measure_pieces(const Job *job, size_t first, size_t count) {
    const Norm *norm = job->norm;
    for (size_t at = first; at < least(first + count, job->pieces); at++) {
        size_t plane = at / job->pieces_per_plane, own = at * norm->block;
        Moments moments = {job->moments.mean + own, job->moments.squares + own};
        norm->loops->measure(piece_at(job, plane, at % job->pieces_per_plane), norm->before,
                             job->slope_before + plane * norm->block, moments);
    }
}

static void apply_pieces(const Job *job, size_t first, size_t count) {
    const Norm *norm = job->norm;
    for (size_t at = first; at < least(first + count, job->pieces); at++) {
        size_t plane = at / job->pieces_per_plane, own = plane * norm->block;
        Piece piece = piece_at(job, plane, at % job->pieces_per_plane);
        if (norm->before != IDENTITY) piece.x = piece.y;
        Line line = {job->line.centre + own, job->line.scale + own, job->line.shift + own};
        norm->loops->apply(piece, line, norm->after, job->slope_after + own);
    }
}

/* Writes one value for each sample and channel. */
static void spread(const Job *job, Parameter parameter, float *to) {
    if (!parameter.values) return;
    size_t repeats = job->norm->channels / parameter.count;
    for (size_t sample = 0; sample < job->norm->samples; sample++) {
        const float *from = parameter.values + sample * parameter.sample_stride;
        float *next = to + sample * job->padded_channels;
        for (size_t at = 0; at < parameter.count; at++)
            for (size_t again = 0; again < repeats; again++) *next++ = from[at];
    }
}

static void merge_pieces(const Job *job, size_t plane) {
    size_t block = job->norm->block, from = plane * job->pieces_per_plane * block;
    double *mean = job->totals.mean + plane * block, *squares = job->totals.squares + plane * block;
    memcpy(mean, job->moments.mean + from, block * sizeof *mean);
    memcpy(squares, job->moments.squares + from, block * sizeof *squares);
    for (size_t piece = 1; piece < job->pieces_per_plane; piece++) {
        double before = (double)(piece * job->rows_per_piece);
        double rows = (double)rows_of(job, piece), weight = rows / (before + rows);
        for (size_t lane = 0, at = from + piece * block; lane < block; lane++, at++) {
            double step = job->moments.mean[at] - mean[lane];
            mean[lane] += step * weight;
            squares[lane] += job->moments.squares[at] + step * step * before * weight;
        }
    }
}

/* The line holds the scale and the bias of these channels, and takes their statistics in. */
static void standardize(const Job *job, size_t first, size_t channels) {
    const double *means = job->totals.mean, *squares = job->totals.squares;
    double mean = 0, within = 0, between = 0;
    for (size_t at = first; at < first + channels; at++) mean += means[at];
    mean /= (double)channels;
    for (size_t at = first; at < first + channels; at++) {
        within += squares[at];
        between += (means[at] - mean) * (means[at] - mean);
    }
    double variance = (within / (double)job->norm->positions + between) / (double)channels;
    double factor = 1 / sqrt((variance < 0 ? 0 : variance) + job->norm->epsilon);
    float centre = (float)mean;
    for (size_t at = first; at < first + channels; at++) {
        double scale = job->line.scale[at] * factor;
        job->line.centre[at] = centre;
        job->line.scale[at] = (float)scale;
        job->line.shift[at] = (float)(job->line.shift[at] - (mean - centre) * scale);
    }
}

/* x * (1 + scale * length / (mean length + epsilon)) + bias, with each channel's L2 length. */
static void respond(const Job *job, size_t first, size_t channels) {
    double *means = job->totals.mean, *lengths = job->totals.squares, sum = 0;
    for (size_t at = first; at < first + channels; at++) {
        lengths[at] = sqrt(lengths[at] + means[at] * means[at] * (double)job->norm->positions);
        sum += lengths[at];
    }
    double factor = 1 / (sum / (double)channels + job->norm->epsilon);
    for (size_t at = first; at < first + channels; at++)
        job->line.scale[at] = (float)(1 + job->line.scale[at] * lengths[at] * factor);
}

static size_t group_size(const Norm *norm) {
    return norm->kind == RESPONSE ? norm->channels : norm->channels / norm->groups;
}

/* The blocks must hold whole groups. */
static void combine(const Job *job, size_t sample, size_t first, size_t blocks) {
    const Norm *norm = job->norm;
    for (size_t at = first; at < first + blocks && job->pieces_per_plane > 1; at++)
        merge_pieces(job, sample * job->blocks + at);
    size_t size = group_size(norm), end = least((first + blocks) * norm->block, norm->channels);
    for (size_t at = first * norm->block; at < end; at += size)
        (norm->kind == RESPONSE ? respond : standardize)(job, sample * job->padded_channels + at,
                                                         size);
}

static void measure_task(void *data, size_t task) {
    const Job *job = data;
    measure_pieces(job, task * job->pieces_per_task, job->pieces_per_task);
}

static void apply_task(void *data, size_t task) {
    const Job *job = data;
    apply_pieces(job, task * job->pieces_per_task, job->pieces_per_task);
}

/* Both passes at once, so that the second finds its values in this core's cache. */
static void band_task(void *data, size_t band) {
    const Job *job = data;
    size_t sample = band / job->bands_per_sample;
    size_t first = band % job->bands_per_sample * job->planes_per_band;
    size_t blocks = least(job->planes_per_band, job->blocks - first);
    size_t piece = (sample * job->blocks + first) * job->pieces_per_plane;
    measure_pieces(job, piece, blocks * job->pieces_per_plane);
    combine(job, sample, first, blocks);
    apply_pieces(job, piece, blocks * job->pieces_per_plane);
}

static Job cut(const Norm *norm) {
    size_t blocks = divided_up(norm->channels, norm->block);
    size_t most_rows = TASK_SIZE / norm->block < PIECE_ROWS ? PIECE_ROWS : TASK_SIZE / norm->block;
    Job job = {.norm = norm, .blocks = blocks, .padded_channels = blocks * norm->block};
    /* Even pieces, of which each starts on a cache line if its plane does. */
    size_t rows = divided_up(norm->positions, divided_up(norm->positions, most_rows));
    job.rows_per_piece = norm->block % 16 ? divided_up(rows, 16) * 16 : rows;
    job.pieces_per_plane = divided_up(norm->positions, job.rows_per_piece);
    job.pieces = norm->samples * blocks * job.pieces_per_plane;
    job.pieces_per_task = divided_up(TASK_SIZE / 2, rows * norm->block);
    size_t planes = 1;
    while (planes < blocks && planes * norm->block % group_size(norm)) planes++;
    size_t band = planes * norm->positions * norm->block;
    job.planes_per_band = planes * divided_up(TASK_SIZE / 2, band);
    job.bands_per_sample = divided_up(blocks, job.planes_per_band);
    return job;
}

static bool run(Job *job, ForEach *for_each, void *threads) {
    const Norm *norm = job->norm;
    size_t tasks = divided_up(job->pieces, job->pieces_per_task);
    size_t bands = norm->samples * job->bands_per_sample;
    bool fits = job->planes_per_band * norm->positions * norm->block <= CACHED;
    if (norm->kind != FIXED) {
        if (fits && bands >= least(ENOUGH_BANDS, tasks))
            return for_each(threads, band_task, bands, job);
        if (!for_each(threads, measure_task, tasks, job)) return false;
        for (size_t sample = 0; sample < norm->samples; sample++)
            combine(job, sample, 0, job->blocks);
    }
    return for_each(threads, apply_task, tasks, job);
}

static const char *normalize_apart(const Norm *norm, ForEach *for_each, void *threads) {
    Job job = cut(norm);
    size_t measured = job.pieces * norm->block, lanes = norm->samples * job.padded_channels;
    double *doubles = malloc(2 * (measured + lanes) * sizeof *doubles);
    float *floats = calloc(5 * lanes, sizeof *floats);
    const char *error = "there is not enough memory";
    if (doubles && floats) {
        job.moments = (Moments){doubles, doubles + measured};
        job.totals = (Moments){doubles + 2 * measured, doubles + 2 * measured + lanes};
        if (job.pieces_per_plane == 1) job.totals = job.moments;
        job.line = (Line){floats, floats + lanes, floats + 2 * lanes};
        job.slope_before = floats + 3 * lanes;
        job.slope_after = floats + 4 * lanes;
        spread(&job, norm->scale, job.line.scale);
        spread(&job, norm->bias, job.line.shift);
        spread(&job, norm->slope_before, job.slope_before);
        spread(&job, norm->slope_after, job.slope_after);
        error = run(&job, for_each, threads) ? NULL : "the runtime's threads failed";
    }
    free(doubles);
    free(floats);
    return error;
}

static bool overlap(const float *a, const float *b, size_t bytes) {
    uintptr_t first = (uintptr_t)a, second = (uintptr_t)b;
    return (first < second ? second - first : first - second) < bytes;
}

/* A caller may bind one buffer as an input and as the output. Only x can be overwritten as it is
 * read, and only exactly in place. Otherwise the result takes a detour. */
const char *normalize(const Norm *norm, ForEach *for_each, void *threads) {
    size_t lanes = norm->samples * divided_up(norm->channels, norm->block) * norm->block;
    size_t bytes = lanes * norm->positions * sizeof(float);
    bool clobbers = (norm->x != norm->y && overlap(norm->x, norm->y, bytes)) ||
                    (norm->residual && overlap(norm->residual, norm->y, bytes));
    if (!clobbers) return normalize_apart(norm, for_each, threads);
    Norm apart = *norm;
    if (!(apart.y = malloc(bytes))) return "there is not enough memory";
    const char *error = normalize_apart(&apart, for_each, threads);
    if (!error) memcpy(norm->y, apart.y, bytes);
    free(apart.y);
    return error;
}
