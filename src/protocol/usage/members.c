#include "protocol/usage/members.h"

/* Bedrock passes on the replies of models in their makers' formats. */
#define BEDROCK (1U << USAGE_BEDROCK)
#define ANTHROPIC ((1U << USAGE_ANTHROPIC) | BEDROCK)
#define OPENAI ((1U << USAGE_OPENAI) | BEDROCK)
#define GEMINI (1U << USAGE_GEMINI)
#define ANY (~0U)

struct row {
    const char *path;
    enum usage_member member;
    unsigned formats;
};

/* Each path starts at the top of a reply or an event, where nothing is the model's to write. */
static const struct row of_replies[] = {
    {".type", USAGE_TYPE, ANY},
    {".id", USAGE_ID, OPENAI},
    {".error.message", USAGE_ERROR, ANY},
    {".model", USAGE_MODEL, ANY & ~GEMINI},
    {".usage.input_tokens", USAGE_INPUT, ANY & ~GEMINI},
    {".usage.output_tokens", USAGE_OUTPUT, ANY & ~GEMINI},

    {".usage.cache_read_input_tokens", USAGE_CACHED_BESIDE, ANTHROPIC},
    {".usage.cache_creation_input_tokens", USAGE_WRITTEN_BESIDE, ANTHROPIC},
    {".usage.iterations[].input_tokens", USAGE_OF_STEP, ANTHROPIC},
    {".usage.iterations[].output_tokens", USAGE_OF_STEP, ANTHROPIC},
    {".usage.iterations[].cache_read_input_tokens", USAGE_OF_STEP, ANTHROPIC},
    {".usage.iterations[].cache_creation_input_tokens", USAGE_OF_STEP, ANTHROPIC},

    {".usage.input_tokens_details.cached_tokens", USAGE_CACHED_INSIDE, OPENAI},
    {".usage.input_tokens_details.cache_write_tokens", USAGE_WRITTEN_INSIDE, OPENAI},
    {".usage.prompt_tokens", USAGE_INPUT, OPENAI},
    {".usage.completion_tokens", USAGE_OUTPUT, OPENAI},
    {".usage.total_tokens", USAGE_TOTAL, OPENAI},
    {".usage.prompt_tokens_details.cached_tokens", USAGE_CACHED_INSIDE, OPENAI},
    {".usage.prompt_tokens_details.cache_write_tokens", USAGE_WRITTEN_INSIDE, OPENAI},

    {".modelVersion", USAGE_MODEL, GEMINI},
    {".usageMetadata.promptTokenCount", USAGE_INPUT, GEMINI},
    {".usageMetadata.toolUsePromptTokenCount", USAGE_TOOL_INPUT, GEMINI},
    {".usageMetadata.candidatesTokenCount", USAGE_OUTPUT, GEMINI},
    {".usageMetadata.thoughtsTokenCount", USAGE_THOUGHTS, GEMINI},
    {".usageMetadata.totalTokenCount", USAGE_TOTAL, GEMINI},
    {".usageMetadata.cachedContentTokenCount", USAGE_CACHED_INSIDE, GEMINI},

    {".usage.inputTokens", USAGE_INPUT, BEDROCK},
    {".usage.outputTokens", USAGE_OUTPUT, BEDROCK},
    {".usage.cacheReadInputTokens", USAGE_CACHED_BESIDE, BEDROCK},
    {".usage.cacheWriteInputTokens", USAGE_WRITTEN_BESIDE, BEDROCK},
    {".amazon-bedrock-invocationMetrics.inputTokenCount", USAGE_INPUT, BEDROCK},
    {".amazon-bedrock-invocationMetrics.outputTokenCount", USAGE_OUTPUT, BEDROCK},
};

static const struct row of_requests[] = {
    {".type", USAGE_TYPE, ANY},
    {".model", USAGE_MODEL, ANY},
    {".stream", USAGE_STREAM, ANY},
    {".background", USAGE_BACKGROUND, ANY},
    {".max_tokens", USAGE_LIMIT, ANTHROPIC | (1U << USAGE_OPENAI)},
    {".max_completion_tokens", USAGE_LIMIT, OPENAI},
    {".max_output_tokens", USAGE_LIMIT, OPENAI},
    {".generationConfig.maxOutputTokens", USAGE_LIMIT, GEMINI},
    {".inferenceConfig.maxTokens", USAGE_LIMIT, BEDROCK},
    {".n", USAGE_CHOICES, ANY},
    {".best_of", USAGE_CHOICES, ANY},
    {".prompt[]", USAGE_PROMPT, OPENAI},
    {".prompt[][]", USAGE_PROMPT, OPENAI},
    {".tools[].type", USAGE_TOOL, ANY},
    {".tools[].environment.type", USAGE_TOOL, ANY},
    {".input[].id", USAGE_MEDIA, OPENAI}, /* The provider may look the item up. */
    {".generationConfig.candidateCount", USAGE_CHOICES, ANY},
    /* Google takes each name in snake case too. */
    {".generationConfig.candidate_count", USAGE_CHOICES, ANY},
    {".generation_config.candidateCount", USAGE_CHOICES, ANY},
    {".generation_config.candidate_count", USAGE_CHOICES, ANY},
    {".cached_content", USAGE_STORED_INPUT, ANY},
    {".previous_response_id", USAGE_STORED_INPUT, ANY},
    {".conversation", USAGE_STORED_INPUT, ANY},
    {".conversation.id", USAGE_STORED_INPUT, ANY},
    {".prompt.id", USAGE_STORED_INPUT, ANY},
    {".cachedContent", USAGE_STORED_INPUT, ANY},
};

/* Some servers read a key in any case. */
static enum usage_member find(const struct row *rows, size_t count, unsigned formats,
                              struct slice path)
{
    for (size_t i = 0; i < count; i++) {
        if ((rows[i].formats & formats) != 0 && slice_is_nocase(path, rows[i].path))
            return rows[i].member;
    }
    return USAGE_OTHER;
}

static struct slice unwrap(struct slice path, const char *wrapper)
{
    return slice_starts(path, wrapper) ? slice_skip(path, strlen(wrapper) - 1) : path;
}

enum usage_member usage_member_of_reply(enum usage_format format, struct slice path)
{
    static const char *const texts[] = {
        ".text",      ".content", ".delta",     ".thinking",          ".partial_json",
        ".arguments", ".refusal", ".reasoning", ".reasoning_content", ".input"};
    if (slice_matches_any(path, slice_ends, texts, COUNT_OF(texts)) ||
        slice_search(path, SLICE(".functionCall.")) < path.len)
        return USAGE_TEXT;
    /* The events of Messages and Responses, and Code Assist's replies, wrap the usual object. */
    struct slice inner = unwrap(unwrap(path, ".message."), ".response.");
    enum usage_member member = find(of_replies, COUNT_OF(of_replies), 1U << format, inner);
    return member == USAGE_TYPE && inner.len < path.len ? USAGE_OTHER : member;
}

enum usage_member usage_member_of_request(enum usage_format format, struct slice path)
{
    static const char *const files[] = {".file_id", ".file_url", ".fileUri", ".file_uri",
                                        ".source.url"};
    if (slice_matches_any(path, slice_ends, files, COUNT_OF(files)))
        return USAGE_STORED_INPUT;
    if (slice_ends(path, ".image_url") || slice_ends(path, ".image_url.url"))
        return USAGE_IMAGE;
    static const char *const media[] = {
        ".video_url",        ".video_url.url",    ".file_data",
        ".source.data",      ".source.bytes",     ".inlineData.data",
        ".inline_data.data", ".input_audio.data", ".s3Location.uri"};
    if (slice_matches_any(path, slice_ends, media, COUNT_OF(media)))
        return USAGE_MEDIA;
    /* Code Assist wraps the usual request. */
    struct slice inner = format == USAGE_GEMINI ? unwrap(path, ".request.") : path;
    return find(of_requests, COUNT_OF(of_requests), 1U << format, inner);
}

bool usage_path_is_free(struct slice path)
{
    static const char *const ends[] = {"/messages/count_tokens", "/responses/input_tokens",
                                       ":countTokens", "/count-tokens", "/count-tokens:rawPredict"};
    return slice_matches_any(path, slice_ends, ends, COUNT_OF(ends));
}

/* Bedrock's routes are the same for every model, so there the model's name tells. */
bool usage_path_embeds(struct slice path)
{
    return slice_search(path, SLICE("embed")) < path.len || slice_ends(path, ":batchEmbedContents");
}

/* Elsewhere, servers differ in which member they obey, and in whether it covers reasoning. */
const char *usage_binding_limit(enum usage_format format, struct slice path)
{
    if (format == USAGE_ANTHROPIC)
        return ".max_tokens";
    return format == USAGE_OPENAI && slice_ends(path, "/responses") ? ".max_output_tokens" : "";
}

struct slice usage_model_in_path(struct slice path)
{
    if (slice_take_prefix(&path, "/model/"))
        return slice_cut(&path, '/');
    path = slice_skip(path, slice_search(path, SLICE("/models/")) + strlen("/models/"));
    return slice_cut(&path, ':');
}
