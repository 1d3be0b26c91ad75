#include "controller/webhook/certificate.h"

#include "base/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

/* Certificates start this long before they are made, for API servers whose clocks are behind. */
#define BACKDATED_S 3600
#define PEM_START "-----BEGIN CERTIFICATE-----"

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(X509_EXTENSION *, X509_EXTENSION_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

struct extension {
    int id; /* 0 ends the list */
    const char *value;
};

static bool is_address(const char *host)
{
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool parsed = address != NULL;

    ASN1_OCTET_STRING_free(address);
    return parsed;
}

/* With NULL for `issuer` it signs itself. Gives NULL on failure. */
static X509 *sign(const char *name, EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key, int64_t lifetime_s,
                  const struct extension *extensions)
{
    CLEANUP(X509_freep) X509 *made = allocated(X509_new());
    time_t now = time(NULL);
    X509V3_CTX context;
    uint64_t serial;

    if (!issuer)
        issuer = made;
    if (RAND_bytes((unsigned char *)&serial, sizeof(serial)) != 1 ||
        !X509_set_version(made, X509_VERSION_3) ||
        !ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) ||
        !ASN1_TIME_set(X509_getm_notBefore(made), now - BACKDATED_S) ||
        !ASN1_TIME_set(X509_getm_notAfter(made), now + lifetime_s) ||
        !X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                    (const unsigned char *)name, -1, -1, 0) ||
        !X509_set_issuer_name(made, X509_get_subject_name(issuer)) || !X509_set_pubkey(made, key))
        return NULL;

    X509V3_set_ctx(&context, issuer, made, NULL, NULL, 0);
    for (; extensions->id; extensions++) {
        CLEANUP(X509_EXTENSION_freep)
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);

        if (!extension || !X509_add_ext(made, extension, -1))
            return NULL;
    }
    return X509_sign(made, issuer_key, EVP_sha256()) ? TAKE(made) : NULL;
}

int certificate_issue(const char *host, int64_t lifetime_s, char **out, struct error *err)
{
    CLEANUP_FREE char *names = xasprintf("%s:%s", is_address(host) ? "IP" : "DNS", host);
    const struct extension of_authority[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    const struct extension of_server[] = {
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, names},
        {0},
    };
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *authority_key = EVP_EC_gen("P-256"), *key = EVP_EC_gen("P-256");
    CLEANUP(X509_freep) X509 *authority = NULL, *server = NULL;
    CLEANUP(BIO_freep) BIO *pem = allocated(BIO_new(BIO_s_mem()));
    char *data;

    if (!authority_key || !key ||
        !(authority = sign("gpucarve CA", authority_key, NULL, authority_key, lifetime_s, of_authority)) ||
        !(server = sign("gpucarve", key, authority, authority_key, lifetime_s, of_server)) ||
        !PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) || !PEM_write_bio_X509(pem, server) ||
        !PEM_write_bio_X509(pem, authority))
        return error_set(err, "cannot make a certificate for %s: %s", host,
                         ERR_error_string(ERR_get_error(), NULL));

    size_t length = (size_t)BIO_get_mem_data(pem, &data);
    *out = xstrndup(data, length);
    return 0;
}

/* The first certificate in the text, or NULL. */
static X509 *read_certificate(const char *pem)
{
    CLEANUP(BIO_freep) BIO *input = allocated(BIO_new_mem_buf(pem ? pem : "", -1));

    return PEM_read_bio_X509(input, NULL, NULL, (char[]){""});
}

SSL_CTX *certificate_context(const char *pem)
{
    CLEANUP(BIO_freep) BIO *input = allocated(BIO_new_mem_buf(pem, -1));
    /* With a passphrase given, OpenSSL never asks the terminal for one. */
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, (char[]){""});
    CLEANUP(X509_freep) X509 *server = read_certificate(pem);
    CLEANUP(SSL_CTX_freep) SSL_CTX *context = allocated(SSL_CTX_new(TLS_server_method()));

    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (!key || !server || SSL_CTX_use_cert_and_key(context, server, key, NULL, 1) != 1)
        return NULL;
    return TAKE(context);
}

const char *certificate_authority(const char *pem)
{
    const char *first = strstr(pem, PEM_START);

    return first ? strstr(first + 1, PEM_START) : NULL;
}

bool certificate_serves(const char *pem, const char *host)
{
    if (!pem)
        return false;

    CLEANUP(SSL_CTX_freep) SSL_CTX *context = certificate_context(pem);
    CLEANUP(X509_freep) X509 *server = read_certificate(pem);
    CLEANUP(X509_freep) X509 *authority = read_certificate(certificate_authority(pem));
    bool serves = context && authority && X509_verify(server, X509_get0_pubkey(authority)) == 1 &&
                  (is_address(host) ? X509_check_ip_asc(server, host, 0)
                                    : X509_check_host(server, host, 0, 0, NULL)) == 1;

    /* Errors that stay queued would be blamed on the next connection. */
    ERR_clear_error();
    return serves;
}

static double seconds_of(const ASN1_TIME *time)
{
    struct tm parts;

    return ASN1_TIME_to_tm(time, &parts) ? (double)timegm(&parts) : 0;
}

double certificate_time_at(const char *pem, double part)
{
    CLEANUP(X509_freep) X509 *server = read_certificate(pem);
    double made = seconds_of(X509_get0_notBefore(server)) + BACKDATED_S;

    return made + part * (seconds_of(X509_get0_notAfter(server)) - made);
}
