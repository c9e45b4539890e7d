/* ---- The primitives of conditions. Poison has some value, and nothing traps. ---- */

static uint64_t lf_mask(unsigned bits) {
    return bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
}

static uint64_t lf_sign(unsigned bits) { return lf_mask(bits) ^ (lf_mask(bits) >> 1); }

static uint64_t lf_extend(uint64_t x, unsigned bits) { return (x ^ lf_sign(bits)) - lf_sign(bits); }

static uint64_t lf_negate_if(bool wanted, uint64_t x) { return wanted ? 0 - x : x; }

static unsigned lf_count_ones(uint64_t x) {
    unsigned count = 0;
    for (; x; x &= x - 1) count++;
    return count;
}

static unsigned lf_length(uint64_t x) {
    unsigned length = 0;
    for (; x; x >>= 1) length++;
    return length;
}

static unsigned lf_fraction_bits(unsigned bits) { return bits == 16 ? 10 : bits == 32 ? 23 : 52; }

static uint64_t lf_infinity(unsigned bits) {
    return (lf_sign(bits) - 1) & ~lf_mask(lf_fraction_bits(bits));
}

static bool lf_is_nan(uint64_t x, unsigned bits) {
    return (x & ~lf_sign(bits)) > lf_infinity(bits);
}

/* A float of another size, rounded to nearest even. */
static uint64_t lf_resize_float(uint64_t x, unsigned from, unsigned to) {
    const unsigned old = lf_fraction_bits(from), kept = lf_fraction_bits(to);
    const uint64_t sign = x & lf_sign(from) ? lf_sign(to) : 0, size = x & ~lf_sign(from);
    if (!size) return sign;
    if (size >= lf_infinity(from))
        return sign | lf_infinity(to) | (uint64_t)lf_is_nan(x, from) << (kept - 1);

    const int field = (int)(size >> old);
    uint64_t digits = (size & lf_mask(old)) | (uint64_t)(field > 0) << old;
    const int length = (int)lf_length(digits);
    int exponent = (field ? field : 1) - (int)(lf_infinity(from) >> old) / 2 + length - 1 -
                   (int)old + (int)(lf_infinity(to) >> kept) / 2;
    const int lost = length - 1 - (int)kept + (exponent < 1 ? 1 - exponent : 0);
    if (exponent < 1) exponent = 1;
    if (exponent >= (int)(lf_infinity(to) >> kept)) return sign | lf_infinity(to);
    if (lost > length) return sign;
    if (lost > 0) digits = (digits + lf_mask((unsigned)lost - 1) + (digits >> lost & 1)) >> lost;
    else digits <<= -lost;
    return sign | (((uint64_t)(exponent - 1) << kept) + digits);
}

static double lf_as_double(uint64_t x, unsigned bits) {
    double value;
    x = lf_resize_float(x, bits, 64);
    memcpy(&value, &x, sizeof value);
    return value;
}

/* A double has so many digits that a sum, product or quotient may be rounded again. */
static uint64_t lf_as_bits(double value, unsigned bits) {
    uint64_t x;
    memcpy(&x, &value, sizeof x);
    return lf_resize_float(x, 64, bits);
}

static uint64_t lf_float_primitive(unsigned op, unsigned bits, unsigned to, uint64_t a,
                                   uint64_t b) {
    const double x = lf_as_double(a, bits), y = lf_as_double(b, bits);
    const uint64_t sign = a & lf_sign(bits);
    const bool unordered = lf_is_nan(a, bits) || lf_is_nan(b, bits);
    const double size = sign ? -x : x;
    const bool fits = !lf_is_nan(a, bits) && size < 0x1p64;
    const uint64_t whole = fits ? (uint64_t)size : 0;
    const double rest = size - (double)whole;
    bool away;
    switch (op) {
    case LF_FADD: return lf_as_bits(x + y, bits);
    case LF_FSUB: return lf_as_bits(x - y, bits);
    case LF_FMUL: return lf_as_bits(x * y, bits);
    case LF_FDIV: return lf_as_bits(x / y, bits);
    case LF_OEQ: return !unordered && x <= y && y <= x;
    case LF_UNE: return unordered || x < y || y < x;
    case LF_UNO: return unordered;
    case LF_OLT: return !unordered && x < y;
    case LF_OLE: return !unordered && x <= y;
    case LF_FPEXT:
    case LF_FPTRUNC: return lf_as_bits(x, to);
    case LF_FPTOSI:
    case LF_FPTOUI: return lf_negate_if(sign, whole);
    case LF_FLOOR: away = sign && rest > 0; break;
    case LF_CEIL: away = !sign && rest > 0; break;
    case LF_RINT: away = rest > 0.5 || (rest >= 0.5 && whole % 2); break;
    case LF_FTRUNC:
    default: away = false;
    }
    return fits ? sign | lf_as_bits((double)(whole + away), bits) : a;
}

/* An integer as a float. What a double would lose is kept as one bit, so that it rounds once. */
static uint64_t lf_integer_as_float(uint64_t x, unsigned bits) {
    if (bits < 64 && x >> 53) x = (x & ~lf_mask(11)) | (uint64_t)((x & lf_mask(11)) != 0) << 11;
    return lf_as_bits((double)x, bits);
}

/* The operands have `bits`. The caller cuts the result down `to` its own. */
static uint64_t lf_primitive(unsigned op, unsigned bits, unsigned to, const uint64_t *operands) {
    const uint64_t a = operands[0], b = operands[1], sign = lf_sign(bits);
    const uint64_t a_size = lf_negate_if(a & sign, lf_extend(a, bits));
    const uint64_t b_size = lf_negate_if(b & sign, lf_extend(b, bits));
    const uint64_t shift = b < bits ? b : bits - 1;
    switch (op) {
    case LF_ADD: return a + b;
    case LF_SUB: return a - b;
    case LF_MUL: return a * b;
    case LF_AND: return a & b;
    case LF_OR: return a | b;
    case LF_XOR: return a ^ b;
    case LF_SHL: return a << shift;
    case LF_LSHR: return a >> shift;
    case LF_ASHR: return a & sign ? ~(~lf_extend(a, bits) >> shift) : a >> shift;
    case LF_UDIV: return b ? a / b : a;
    case LF_UREM: return b ? a % b : 0;
    case LF_SDIV: return b ? lf_negate_if((a ^ b) & sign, a_size / b_size) : a;
    case LF_SREM: return b ? lf_negate_if(a & sign, a_size % b_size) : a;
    case LF_UMIN: return a < b ? a : b;
    case LF_UMAX: return a < b ? b : a;
    case LF_SMIN: return (a ^ sign) < (b ^ sign) ? a : b;
    case LF_SMAX: return (a ^ sign) < (b ^ sign) ? b : a;
    case LF_ABS: return a_size;
    case LF_CTPOP: return lf_count_ones(a);
    case LF_CTLZ: return bits - lf_length(a);
    case LF_CTTZ: return lf_count_ones(~a & (a - 1) & lf_mask(bits));
    case LF_EQ: return a == b;
    case LF_NE: return a != b;
    case LF_ULT: return a < b;
    case LF_ULE: return a <= b;
    case LF_SLT: return (a ^ sign) < (b ^ sign);
    case LF_SLE: return (a ^ sign) <= (b ^ sign);
    case LF_SELECT: return a ? b : operands[2];
    case LF_TRUNC:
    case LF_ZEXT:
    case LF_BITCAST: return a;
    case LF_SEXT: return lf_extend(a, bits);
    case LF_FNEG: return a ^ sign;
    case LF_FABS: return a & ~sign;
    case LF_COPYSIGN: return (a & ~sign) | (b & sign);
    case LF_UITOFP: return lf_integer_as_float(a, to);
    case LF_SITOFP: return lf_integer_as_float(a_size, to) | (a & sign ? lf_sign(to) : 0);
    default: return lf_float_primitive(op, bits, to, a, b);
    }
}
