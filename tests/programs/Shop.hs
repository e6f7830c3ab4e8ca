-- A warp server with eight usual leaks, of which the arguments switch on any.
-- usage: Shop PORT [LEAK...]
{-# LANGUAGE OverloadedStrings #-}
module Main where

import Control.Concurrent
import Control.Concurrent.STM
import Control.Exception (evaluate)
import Control.Monad
import qualified Data.ByteString.Char8 as Bytes
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef
import qualified Data.Map.Strict as Map
import qualified Data.Text as Text
import Foreign.C.String (newCString)
import Foreign.Marshal.Alloc (free)
import Network.HTTP.Types (status200)
import Network.Wai
import Network.Wai.Handler.Warp
import System.Environment (getArgs)

data Stats = Stats {requests :: Int, bytesIn :: Int}

data Session = Session !Text.Text !Int

data Audit = Audit !Int !Int

data Notice = Notice !Int !Int !Int

data Token = Token !Int !Bytes.ByteString

data Env = Env
  { leaks :: [String],
    serial :: IORef Int,
    stats :: IORef Stats,
    sessions :: TVar (Map.Map Int Session),
    audits :: TQueue Audit,
    notices :: Chan Notice,
    shutdown :: MVar (),
    tokens :: IORef [Token]
  }

countRequest :: Bool -> Env -> Int -> IO ()
countRequest leak env size = do
  atomicModifyIORef' (stats env) $ \s -> (s {requests = requests s + 1, bytesIn = bytesIn s + size}, ())
  unless leak $ readIORef (stats env) >>= \s -> void (evaluate (requests s + bytesIn s))
{-# NOINLINE countRequest #-}

requestIds :: [Integer]
requestIds = iterate (+ 7) 1000
{-# NOINLINE requestIds #-}

awaitShutdown :: Env -> Int -> IO ()
awaitShutdown env number = readMVar (shutdown env) >> print number
{-# NOINLINE awaitShutdown #-}

logRequest :: Bool -> Int -> IO ()
logRequest leak number = do
  line <- newCString (replicate 200 'x' ++ show number)
  unless leak (free line)
{-# NOINLINE logRequest #-}

application :: Env -> Application
application env request respond = do
  number <- atomicModifyIORef' (serial env) (\n -> (n + 1, n + 1000))
  let has = (`elem` leaks env)
      key = if has "sessions" then number else number `mod` 100
  countRequest (has "counter") env (Bytes.length (rawPathInfo request) + number)
  atomically $ modifyTVar' (sessions env) (Map.insert key (Session (Text.pack (show number)) number))
  atomically $ writeTQueue (audits env) $! Audit number number
  unless (has "queue") $ void (atomically (readTQueue (audits env)))
  writeChan (notices env) $! Notice number number number
  unless (has "channel") $ void (readChan (notices env))
  void (evaluate (requestIds !! (if has "caf" then number else 0)))
  when (has "threads") $ void (forkIO (awaitShutdown env number))
  token <- evaluate (Token number (Bytes.take 16 (Bytes.replicate 8000 (toEnum (number `mod` 100)))))
  atomicModifyIORef' (tokens env) $ \old -> (if has "slices" then token : old else [token], ())
  logRequest (has "strings") number
  respond (responseLBS status200 [] (Lazy.pack (show number)))

main :: IO ()
main = do
  port : chosen <- getArgs
  env <- Env chosen <$> newIORef 0 <*> newIORef (Stats 0 0) <*> newTVarIO Map.empty <*> newTQueueIO <*> newChan
    <*> newEmptyMVar <*> newIORef []
  runSettings (setHost "127.0.0.1" (setPort (read port) defaultSettings)) (application env)
