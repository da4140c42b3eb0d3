/* What the norms and the frames share. */
#ifndef NORMPLUGIN_COMMON_H
#define NORMPLUGIN_COMMON_H

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

#endif
