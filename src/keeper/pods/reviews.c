#include "keeper/pods/reviews.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/queue.h>

#define REVIEW_TAG 0x72657677
#define LONGEST_TOKEN 8192
#define MOST_RUNNING 4   /* in each queue */
#define MOST_WAITING 512 /* likewise */
#define MOST_OF_ONE_CALLER 4
#define REVIEWS_PER_SECOND 10 /* of one caller */
#define MOST_CALLERS 65536    /* in each table */
/* A review's result stands for this part of a lease, which is less than a pod waits to renew. */
#define FRESH_PART 4
#define PRUNE_EVERY_MS (10 * SECOND_MS)

/* A source address, or a known token. */
struct caller {
    struct rate_limit rate;
    size_t open;                   /* its reviews that wait or run */
    int64_t forget_at;             /* steady */
    struct pod_identity *identity; /* a known token's; NULL once that has failed */
    uint64_t generation;           /* of the policy under which it passed */
    size_t key_length;
    char key[ADDRESS_TEXT_SIZE];
};

struct review {
    uint32_t tag;
    struct keeper *keeper;
    struct queue *queue;
    TAILQ_ENTRY(review) link;
    struct caller *caller;
    struct buf token;
    uint8_t hash[crypto_generichash_BYTES];
    int64_t started_at;
    uint64_t generation;
    struct child *helper;
    review_done *done;
    void *context;
};

struct queue {
    struct table callers;
    TAILQ_HEAD(, review) waiting, running;
    size_t waiting_count, running_count;
};

struct reviews {
    struct queue known, unknown;
    int64_t pruned_at;
};

static void caller_free(void *pointer)
{
    struct caller *caller = pointer;
    free(caller->identity);
    free(caller);
}

static void prune(struct table *callers, int64_t now)
{
    struct table_cursor cursor = {0};
    for (struct caller *each; (each = table_next(callers, &cursor)) != NULL;) {
        if (each->open == 0 && now > each->forget_at)
            caller_free(table_remove(callers, slice_make(each->key, each->key_length)));
    }
}

/* Returns NULL if the table is full. */
static struct caller *caller_for(struct queue *queue, struct slice key)
{
    struct caller *caller = table_get(&queue->callers, key);
    if (caller != NULL || queue->callers.count >= MOST_CALLERS)
        return caller;
    caller = must_alloc(sizeof *caller);
    ENSURE(key.len > 0 && key.len <= sizeof caller->key);
    memcpy(caller->key, key.ptr, key.len);
    caller->key_length = key.len;
    table_put(&queue->callers, key, caller);
    return caller;
}

/* IDENTITY is NULL if the token has failed. */
static void remember(const struct review *review, const struct pod_identity *identity)
{
    struct keeper *keeper = review->keeper;
    struct queue *known = &keeper->reviews->known;
    struct slice hash = slice_make(review->hash, sizeof review->hash);
    /* A pod that the policy does not name stays charged to its address. */
    bool is_welcome = identity != NULL && pod_find_entry(keeper->config, identity->pod) != NULL;
    struct caller *caller = is_welcome ? caller_for(known, hash) : table_get(&known->callers, hash);
    if (caller == NULL)
        return;
    free(caller->identity);
    caller->identity = NULL;
    if (!is_welcome)
        return;
    caller->identity = must_alloc(sizeof *identity);
    *caller->identity = *identity;
    caller->generation = review->generation;
    caller->forget_at = clock_steady() + keeper->config->kubernetes.lease;
}

static void finish(struct review *review, const struct pod_identity *identity, enum reason reason,
                   const char *detail)
{
    review->caller->open--;
    review->done(review->context, identity, reason, detail);
    buf_free(&review->token);
    review->tag = 0;
    free(review);
}

/* The cause names hosts and files, so only the operator is told it. */
static void fail(struct review *review, const struct error *error)
{
    if (!review->keeper->is_closing)
        keeper_complain(review->keeper, "a pod's token was not reviewed: %s", error->text);
    finish(review, NULL, REASON_POD_UNVERIFIED, "the gateway's log says why");
}

static void conclude(struct review *review, const json_t *result)
{
    struct pod_identity identity = {.reviewed_at = review->started_at};
    struct error error;
    const char *audience = review->keeper->config->kubernetes.audience;
    if (review->generation != review->keeper->generation || audience == NULL) {
        finish(review, NULL, REASON_POD_UNVERIFIED, "the policy changed meanwhile");
    } else if (token_review_read(result, audience, &identity, &error)) {
        remember(review, &identity);
        finish(review, &identity, REASON_NONE, NULL);
    } else {
        remember(review, NULL);
        finish(review, NULL, REASON_POD_REFUSED, error.text);
    }
}

static void start_next(struct queue *queue);

static void on_reviewed(void *context, const json_t *result, const struct token_fault *fault)
{
    struct review *review = tag_check(context, REVIEW_TAG);
    struct queue *queue = review->queue;
    TAILQ_REMOVE(&queue->running, review, link);
    queue->running_count--;
    if (fault != NULL)
        fail(review, &fault->error);
    else
        conclude(review, result);
    start_next(queue);
}

static void start_next(struct queue *queue)
{
    struct review *next = TAILQ_FIRST(&queue->waiting);
    while (queue->running_count < MOST_RUNNING && next != NULL) {
        struct review *review = next;
        next = TAILQ_NEXT(review, link);
        struct keeper *keeper = review->keeper;
        struct error error = {"the policy no longer has kubernetes.pods"};
        TAILQ_REMOVE(&queue->waiting, review, link);
        queue->waiting_count--;
        review->started_at = clock_wall();
        review->generation = keeper->generation;
        if (!keeper->is_closing && keeper->config->kubernetes.pod_count > 0)
            review->helper =
                token_review_start(keeper, buf_text(&review->token), on_reviewed, review, &error);
        if (review->helper == NULL) {
            fail(review, &error);
            continue;
        }
        TAILQ_INSERT_TAIL(&queue->running, review, link);
        queue->running_count++;
    }
}

static struct reviews *reviews_of(struct keeper *keeper, int64_t now)
{
    struct reviews *reviews = keeper->reviews;
    if (reviews == NULL) {
        reviews = keeper->reviews = must_alloc(sizeof *reviews);
        TAILQ_INIT(&reviews->known.waiting);
        TAILQ_INIT(&reviews->known.running);
        TAILQ_INIT(&reviews->unknown.waiting);
        TAILQ_INIT(&reviews->unknown.running);
    }
    if (now - reviews->pruned_at > PRUNE_EVERY_MS) {
        reviews->pruned_at = now;
        prune(&reviews->known.callers, now);
        prune(&reviews->unknown.callers, now);
    }
    return reviews;
}

static bool is_fresh(const struct keeper *keeper, const struct caller *known)
{
    int64_t age = clock_wall() - known->identity->reviewed_at;
    return known->generation == keeper->generation && age >= 0 &&
           age < keeper->config->kubernetes.lease / FRESH_PART;
}

static void enqueue(struct review asked, struct slice token, int64_t now)
{
    struct queue *queue = asked.queue;
    struct caller *caller = asked.caller;
    if (caller == NULL || caller->open >= MOST_OF_ONE_CALLER ||
        queue->waiting_count >= MOST_WAITING ||
        !rate_limit_admit(&caller->rate, REVIEWS_PER_SECOND, now)) {
        asked.done(asked.context, NULL, REASON_POD_UNVERIFIED, "too many tokens await review");
        return;
    }
    struct review *review = must_alloc(sizeof *review);
    *review = asked;
    buf_add(&review->token, token);
    caller->open++;
    if (caller->forget_at < now + SECOND_MS)
        caller->forget_at = now + SECOND_MS;
    TAILQ_INSERT_TAIL(&queue->waiting, review, link);
    queue->waiting_count++;
    start_next(queue);
}

void reviews_ask(struct keeper *keeper, struct slice source, struct slice token, review_done *done,
                 void *context)
{
    if (token.len > LONGEST_TOKEN || !text_is_word(token, "-_.") || source.len == 0 ||
        source.len > ADDRESS_TEXT_SIZE) {
        done(context, NULL, REASON_POD_REFUSED, "what it sent is not a service account's token");
        return;
    }
    int64_t now = clock_steady();
    struct reviews *reviews = reviews_of(keeper, now);
    struct review asked = {.tag = REVIEW_TAG,
                           .keeper = keeper,
                           .queue = &reviews->known,
                           .token.secret = true,
                           .done = done,
                           .context = context};
    crypto_generichash(asked.hash, sizeof asked.hash, (const uint8_t *)token.ptr, token.len, NULL,
                       0);
    asked.caller = table_get(&reviews->known.callers, slice_make(asked.hash, sizeof asked.hash));
    if (asked.caller == NULL || asked.caller->identity == NULL) {
        asked.queue = &reviews->unknown;
        asked.caller = caller_for(asked.queue, source);
    } else if (is_fresh(keeper, asked.caller)) {
        done(context, asked.caller->identity, REASON_NONE, NULL);
        return;
    }
    enqueue(asked, token, now);
}

/* Reviews wait only while others run, and each that ends now takes the waiting ones with it. */
static bool dismiss(struct queue *queue)
{
    struct review *review = NULL;
    TAILQ_FOREACH (review, &queue->running, link) {
        if (review->helper != NULL)
            child_cancel(review->helper);
        review->helper = NULL;
    }
    return queue->running_count > 0;
}

bool reviews_dismiss(struct keeper *keeper)
{
    struct reviews *reviews = keeper->reviews;
    if (reviews == NULL)
        return false;
    bool is_busy = dismiss(&reviews->known);
    if (dismiss(&reviews->unknown) || is_busy)
        return true;
    table_free(&reviews->known.callers, caller_free);
    table_free(&reviews->unknown.callers, caller_free);
    free(reviews);
    keeper->reviews = NULL;
    return false;
}
