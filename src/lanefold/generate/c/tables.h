/* ---- The tables. A list is a place in `lf_lists`: a length, then the elements. ---- */

typedef enum {
    LF_VARIABLE,       /* Any value. In a test: the input numbered `data`. */
    LF_CONSTANT,       /* Any constant. */
    LF_REPEAT,         /* The value of its source. */
    LF_LITERAL,        /* The constant numbered `data`, cut to size. */
    LF_FLOAT_LITERAL,  /* The constant numbered `data`, or one of the next two: 16, 32, 64 bits. */
    LF_OPERATION,      /* `data` is the list of a shuffle's lanes. In a test: a primitive. */
    LF_ZERO_EXTENSION, /* An operation, or a constant that it could have given. */
    LF_SIGN_EXTENSION
} lf_kind;

enum { LF_UNTYPED, LF_INTEGER, LF_FLOAT };

/* A part of a pattern, a replacement or a test. Its sources are the numbers of other parts. */
typedef struct {
    uint8_t kind, type, flags;
    uint8_t choices;     /* The sum of the sizes that it may have. */
    lf_index bits, like; /* Without `choices` it has `bits`, or else those of the part `like`. */
    lf_index lanes;      /* If 0, as many as the root. */
    lf_index opcode, sources, data;
} lf_part;

/* The first of `tests` whose `inputs` are constants of its sizes decides; or else the host. */
typedef struct {
    lf_index tests, inputs, question, subjects;
    char kind;
} lf_check;

typedef struct {
    lf_index pattern, checks, replacement, result;
    lf_index lenders; /* The parts whose common flags the replacement may keep. */
    lf_index options; /* A list of alternatives: lists of 2 * option, plus 1 if it must be unset. */
    lf_index file;
    uint32_t line;
    bool always;
} lf_rule;

/* A state of the decision tree. `edges` lists opcodes in order, and then the state after each. */
typedef struct {
    lf_index edges, otherwise, rules;
} lf_state;

typedef struct {
    const char *name;
    uint8_t source_count;
    bool commutative;
} lf_opcode;

enum { LF_OPAQUE, LF_CONST }; /* The first two opcodes. */
