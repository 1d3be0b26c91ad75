#include "kube/tls.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)
DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)

/* In place of a prompt for a pass phrase. */
static char no_password[] = "";

bool is_ip_address(const char *host)
{
    struct in6_addr address;

    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static BIO *open_text(const struct source *source)
{
    return allocated(BIO_new_mem_buf(source->text ? source->text : "", -1));
}

static int trust(SSL_CTX *context, const struct source *authority, struct error *err)
{
    CLEANUP(BIO_freep) BIO *pem = open_text(authority);
    unsigned count = 0;

    if (!authority->text) {
        SSL_CTX_set_default_verify_paths(context);
        return 0;
    }
    for (X509 *each; (each = PEM_read_bio_X509(pem, NULL, NULL, no_password)); X509_free(each))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), each) == 1;
    if (!count)
        return error_set(err, "%s holds no PEM certificate",
                         authority->file ? authority->file : "certificate-authority-data");
    /* As with kubectl, the authority need not be a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return 0;
}

static int identify(SSL_CTX *context, const struct kube_config *config, struct error *err)
{
    CLEANUP(BIO_freep) BIO *chain = open_text(&config->certificate), *key_pem = open_text(&config->key);
    CLEANUP(X509_freep) X509 *leaf = PEM_read_bio_X509(chain, NULL, NULL, no_password);
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *key = PEM_read_bio_PrivateKey(key_pem, NULL, NULL, no_password);

    if (!leaf || SSL_CTX_use_certificate(context, leaf) != 1)
        return error_set(err, "the client certificate is not a usable PEM certificate");
    if (!key)
        return error_set(err, "the client key is missing, encrypted or not PEM");
    if (SSL_CTX_use_PrivateKey(context, key) != 1 || SSL_CTX_check_private_key(context) != 1)
        return error_set(err, "the client key does not belong to the client certificate");
    for (X509 *each; (each = PEM_read_bio_X509(chain, NULL, NULL, no_password)); X509_free(each))
        SSL_CTX_add1_chain_cert(context, each);
    return 0;
}

static int expect_name(SSL_CTX *context, const char *name, struct error *err)
{
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);

    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    if ((is_ip_address(name) ? X509_VERIFY_PARAM_set1_ip_asc(checks, name)
                             : X509_VERIFY_PARAM_set1_host(checks, name, 0)) != 1)
        return error_set(err, "\"%s\" is not a name that a certificate can have", name);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return 0;
}

static int configure(SSL_CTX *context, const struct kube_config *config, const char *name, struct error *err)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
#if OPENSSL_VERSION_NUMBER < 0x30500000
    /* TLS 1.3 requires P-256 of every server. One that lacks OpenSSL's first choice, X25519, may ask for a
     * curve that is many times slower. From 3.5 the default has a post-quantum group, which is worth that
     * time. */
    SSL_CTX_set1_groups_list(context, "P-256:X25519:P-384:P-521");
#endif
    if (!config->insecure &&
        (trust(context, &config->authority, err) < 0 || expect_name(context, name, err) < 0))
        return -1;
    return config->certificate.text ? identify(context, config, err) : 0;
}

int tls_session_new(struct kube_config *config, const char *host, SSL **out, struct error *err)
{
    CLEANUP(SSL_CTX_freep) SSL_CTX *context = allocated(SSL_CTX_new(TLS_client_method()));
    const char *name = config->tls_name ? config->tls_name : host;
    ERROR(ignored); /* while a file is being replaced, what it last held serves */

    source_refresh(&config->authority, &ignored);
    source_refresh(&config->certificate, &ignored);
    source_refresh(&config->key, &ignored);

    int result = configure(context, config, name, err);
    /* Reading PEM to its end leaves an error, which the next TLS call on this thread would take for its
     * own. */
    ERR_clear_error();
    if (result < 0)
        return -1;
    *out = allocated(SSL_new(context));
    if (!is_ip_address(name))
        SSL_set_tlsext_host_name(*out, name);
    return 0;
}
