-- An HTTP server that does eight usual things, and gets wrong those that are named.
-- usage: Shopfront SOCKET [counter|sessions|queue|channel|caf|threads|slices|strings]...
module Main (main, countRequest, requestIds, awaitReceipt, logPath) where

import Control.Concurrent
import Control.Concurrent.STM
import Control.Exception (evaluate)
import Control.Monad
import qualified Data.ByteString.Char8 as Strict
import qualified Data.ByteString.Lazy.Char8 as Lazy
import Data.IORef
import qualified Data.Map.Strict as Map
import qualified Data.Text as Text
import Foreign (free)
import Foreign.C.String (newCString)
import Network.HTTP.Types (status200)
import Network.Socket
import Network.Wai
import Network.Wai.Handler.Warp
import System.Environment (getArgs)

data Stats = Stats {requests :: Int, rowSum :: Int}

data Session = Session !Text.Text !Int

data Audit = Audit !Int !Int

data Notice = Notice !Int !Int

data Token = Token !Int !Strict.ByteString

data Env = Env
  { wrong :: String -> Bool,
    serial :: IORef Int,
    stats :: IORef Stats,
    sessions :: TVar (Map.Map Int Session),
    audits :: TQueue Audit,
    notices :: Chan Notice,
    receipts :: MVar (),
    tokens :: IORef (Map.Map Int Token)
  }

countRequest :: IORef Stats -> Int -> IO ()
countRequest totals row = atomicModifyIORef' totals (\s -> (Stats (requests s + 1) (rowSum s + row), ()))
{-# NOINLINE countRequest #-}

requestIds :: [Integer]
requestIds = iterate (+ 7) 1000
{-# NOINLINE requestIds #-}

awaitReceipt :: MVar () -> Int -> IO ()
awaitReceipt sent number = readMVar sent >> when (number < 0) (print number)
{-# NOINLINE awaitReceipt #-}

logPath :: Bool -> String -> IO ()
logPath forgets path = newCString (take 200 (cycle path)) >>= unless forgets . free
{-# NOINLINE logPath #-}

answer :: Env -> Application
answer env request respond = do
  let row = maybe 0 fst (Strict.readInt (Strict.takeWhileEnd (/= '/') (rawPathInfo request)))
      unlessWrong name = unless (wrong env name)
  number <- atomicModifyIORef' (serial env) (\n -> (n + 1, n))

  countRequest (stats env) row
  unlessWrong "counter" $ readIORef (stats env) >>= \s -> void (evaluate (requests s + rowSum s))

  atomically (modifyTVar' (sessions env) (Map.insert number (Session (Text.pack (show row)) number)))
  unlessWrong "sessions" $ atomically (modifyTVar' (sessions env) (Map.delete (number - 300)))

  atomically (writeTQueue (audits env) $! Audit number row)
  writeChan (notices env) $! Notice number row
  when (rawPathInfo request == Strict.pack "/notice") (void (readChan (notices env)))
  when (wrong env "caf") $ void (evaluate (requestIds !! number))
  void (forkIO (awaitReceipt (receipts env) number))

  -- A slice keeps the whole page that it was cut from.
  let page = Strict.replicate 8000 (toEnum (row `mod` 128))
      token = if wrong env "slices" then Strict.take 16 page else Strict.copy (Strict.take 16 page)
      slot = if wrong env "slices" then number else number `mod` 50
  atomicModifyIORef' (tokens env) (\table -> (Map.insert slot (Token number token) table, ()))

  logPath (wrong env "strings") (Strict.unpack (rawPathInfo request))
  respond (responseLBS status200 [] (Lazy.pack (show [1 .. row `mod` 300])))

main :: IO ()
main = do
  path : mistakes <- getArgs
  env <-
    Env (`elem` mistakes) <$> newIORef 0 <*> newIORef (Stats 0 0) <*> newTVarIO Map.empty
      <*> newTQueueIO <*> newChan <*> newEmptyMVar <*> newIORef Map.empty
  unless (wrong env "queue") $ void (forkIO (forever (atomically (readTQueue (audits env)))))
  unless (wrong env "channel") $ void (forkIO (forever (readChan (notices env))))
  unless (wrong env "threads") $ putMVar (receipts env) ()
  listening <- socket AF_UNIX Stream defaultProtocol
  bind listening (SockAddrUnix path)
  listen listening 128
  runSettingsSocket defaultSettings listening (answer env)
